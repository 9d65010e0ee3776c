//! Measures the most that this GPU can move and compute.

use std::ffi::{CString, c_void};

use cudarc::driver::{result, sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT};
use kernel_matrix_cells::results::bench::Ceilings;

use super::{Failure, Timer};

/// Far more than a cache holds.
const COPIED_BYTES: usize = 512 << 20;
/// Each thread runs this many independent chains, this long a round, for this many rounds.
const CHAINS: usize = 8;
const LINKS: usize = 32;
const ROUNDS: usize = 256;
const THREADS: u32 = 512;

pub(super) fn measure(timer: &Timer) -> Result<Ceilings, Failure> {
    let from = timer.stream.alloc_zeros::<u8>(COPIED_BYTES)?;
    let mut to = timer.stream.alloc_zeros::<u8>(COPIED_BYTES)?;
    let seconds = timer.least(|| Ok(timer.stream.memcpy_dtod(&from, &mut to)?))?;
    let address = timer.address(&to);
    Ok(Ceilings {
        bytes: 2.0 * COPIED_BYTES as f64 / seconds,
        fmas: rate(timer, address, "fma.rn.f32 x@, x@, x@, 0f3E000000;")?,
        exps: rate(timer, address, "ex2.approx.ftz.f32 x@, x@;")?,
    })
}

/// How many of an instruction on the register `x@` the GPU does a second.
fn rate(timer: &Timer, mut scratch: *mut c_void, instruction: &str) -> Result<f64, Failure> {
    let links = (0..CHAINS * LINKS).map(|at| instruction.replace('@', &(at % CHAINS).to_string()));
    // Values that differ from thread to thread keep the work off the warp's one uniform unit.
    let ptx = format!(
        ".version 7.0\n.target sm_50\n.address_size 64
        .visible .entry chains(.param .u64 scratch) {{
          .reg .f32 x<{CHAINS}>; .reg .u32 n; .reg .u64 at; .reg .pred more;
          ld.param.u64 at, [scratch];
          mov.u32 n, %tid.x;
          mad.wide.u32 at, n, 32, at;
          ld.global.v4.f32 {{x0, x1, x2, x3}}, [at];
          ld.global.v4.f32 {{x4, x5, x6, x7}}, [at+16];
          mov.u32 n, {ROUNDS};
        again:
          {}
          sub.u32 n, n, 1;
          setp.ne.u32 more, n, 0;
          @more bra again;
          st.global.v4.f32 [at], {{x0, x1, x2, x3}};
          st.global.v4.f32 [at+16], {{x4, x5, x6, x7}};
          ret;
        }}",
        links.collect::<Vec<_>>().join("\n")
    );
    let blocks =
        4 * timer.stream.context().attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as u32;
    let (ptx, stream) = (CString::new(ptx)?, timer.stream.cu_stream());
    // SAFETY: the text ends with a NUL, and the kernel's one parameter is the address of more than
    // the 32 bytes a thread that it touches.
    let seconds = unsafe {
        let module = result::module::load_data(ptx.as_ptr().cast())?;
        let kernel = result::module::get_function(module, c"chains".into())?;
        let arguments = &mut [(&raw mut scratch).cast()];
        timer.least(|| {
            Ok(result::launch_kernel(
                kernel,
                (blocks, 1, 1),
                (THREADS, 1, 1),
                0,
                stream,
                arguments,
            )?)
        })?
    };
    Ok(f64::from(blocks * THREADS) * (CHAINS * LINKS * ROUNDS) as f64 / seconds)
}
