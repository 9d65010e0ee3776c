//! Measures thread-instructions a second, and the cost of a launch.
//!
//! Time is that of the processor, summed over threads, so the figures are for one core and other
//! work on the machine hardly moves them.

use std::error::Error;

use kernel_matrix_ptx::{Device, Launch, Module};

const BLOCK: u32 = 256;
const BLOCKS: u32 = 1024;

/// The user and system time of this process, which Linux counts in hundredths of a second.
fn processor_seconds() -> Result<f64, Box<dyn Error>> {
    let status = std::fs::read_to_string("/proc/self/stat")?;
    let after_name = status.rsplit(") ").next().unwrap_or_default();
    let ticks = after_name.split(' ').skip(11).take(2).map(str::parse::<f64>);
    Ok(ticks.sum::<Result<f64, _>>()? / 100.0)
}

fn main() -> Result<(), Box<dyn Error>> {
    let module = Module::parse(include_str!("../tests/programs/benchmark.ptx"))?;
    let mut device = Device::new();
    let values = (0..BLOCK * BLOCKS).map(|index| (index.wrapping_mul(2_654_435_761) >> 8) as f32);
    let bytes: Vec<_> = values.flat_map(|value| (value / 16_777_216.0).to_le_bytes()).collect();
    let buffers = ["in", "out"].map(|name| device.allocate(name, bytes.len(), 0));
    device.write(buffers[0], &bytes)?;
    let arguments: Vec<_> = buffers.iter().map(|address| address.to_le_bytes().into()).collect();
    // Launches for a second, and returns the instructions and the launches a second.
    let mut measure = |kernel: &str, blocks| -> Result<[f64; 2], Box<dyn Error>> {
        let (grid, block, arguments) = ([blocks, 1, 1], [BLOCK, 1, 1], arguments.clone());
        let launch = Launch { grid, block, arguments, ..Launch::default() };
        let (start, mut seconds, mut instructions, mut launches) =
            (processor_seconds()?, 0.0, 0, 0);
        while seconds < 1.0 {
            for _ in 0..BLOCKS / blocks {
                instructions += device.launch(&module, kernel, &launch)?.thread_instructions;
                launches += 1;
            }
            seconds = processor_seconds()? - start;
        }
        Ok([instructions, launches].map(|count: u64| count as f64 / seconds))
    };
    for kernel in module.kernels() {
        let rate = measure(kernel.name(), BLOCKS)?[0] / 1e9;
        println!("{:12} {rate:5.2} billion thread-instructions a second and core", kernel.name());
    }
    println!("a launch of one block: {:.1} µs", 1e6 / measure("elementwise", 1)?[1]);
    Ok(())
}
