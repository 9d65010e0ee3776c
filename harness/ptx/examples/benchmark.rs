//! Measures thread-instructions a second, and the cost of a launch.

use std::error::Error;
use std::time::{Duration, Instant};

use kernel_matrix_ptx::{Device, Launch, Module, Stop};

const BLOCK: u32 = 256;
const BLOCKS: u32 = 1024;

fn main() -> Result<(), Box<dyn Error>> {
    let module = Module::parse(include_str!("../tests/programs/benchmark.ptx"))?;
    let mut device = Device::new();
    let values = (0..BLOCK * BLOCKS).map(|index| (index.wrapping_mul(2_654_435_761) >> 8) as f32);
    let bytes: Vec<_> = values.flat_map(|value| (value / 16_777_216.0).to_le_bytes()).collect();
    let buffers = ["in", "out"].map(|name| device.allocate(name, bytes.len(), 0));
    device.write(buffers[0], &bytes)?;
    let arguments: Vec<_> = buffers.iter().map(|address| address.to_le_bytes().into()).collect();
    // The fastest of a second's launches, which is the one least disturbed.
    let mut measure = |kernel: &str, blocks| -> Result<(f64, f64), Stop> {
        let (grid, block, arguments) = ([blocks, 1, 1], [BLOCK, 1, 1], arguments.clone());
        let launch = Launch { grid, block, arguments, ..Launch::default() };
        let (begun, mut fastest, mut instructions) = (Instant::now(), Duration::MAX, 0);
        while begun.elapsed() < Duration::from_secs(1) {
            let start = Instant::now();
            instructions = device.launch(&module, kernel, &launch)?.thread_instructions;
            fastest = fastest.min(start.elapsed());
        }
        Ok((instructions as f64, fastest.as_secs_f64()))
    };
    println!("on {} threads", rayon::current_num_threads());
    for kernel in module.kernels() {
        let (instructions, seconds) = measure(kernel.name(), BLOCKS)?;
        let rate = instructions / seconds / 1e9;
        println!("{:12} {rate:5.2} billion thread-instructions a second", kernel.name());
    }
    println!("a launch of one block: {:.1} µs", measure("elementwise", 1)?.1 * 1e6);
    Ok(())
}
