//! Failures that are not the subject's: the machine's, and those of what the store leaves out.

use std::borrow::Cow;

use kernel_matrix_cells::results::Diagnostic;
use lazy_regex::{regex_captures, regex_find, regex_is_match, regex_replace_all};

use crate::sys::process::{Exit, Finished};

/// What went wrong with the machine or the compiler itself, if a failed command shows that.
pub(crate) fn machine_fault(finished: &Finished) -> Option<String> {
    sign_of_fault(&finished.output).or_else(|| match finished.exit {
        exit @ Exit::Signal(_) => Some(format!("the command {exit}")),
        // A shell's codes for a program that it cannot start, and for one ended by a signal.
        Exit::Code(126..=192) => Some(finished.tail()),
        // A compiler says what it objects to, unless it could not even write that.
        Exit::Code(1..) if finished.output.trim().is_empty() => Some(finished.tail()),
        Exit::Code(_) => None,
    })
}

/// The line of some output that tells of such a fault.
pub(crate) fn sign_of_fault(output: &str) -> Option<String> {
    const SIGNS: [&str; 26] = [
        "signal terminated program",
        "died due to signal",
        "failed due to signal",
        "terminated with signal",
        "internal compiler error",
        "Segmentation fault",
        "Bus error",
        "No space left on device",
        "Disk quota exceeded",
        "File size limit exceeded",
        "File too large",
        "Read-only file system",
        "Input/output error",
        "Stale file handle",
        "memory exhausted",
        "out of memory",
        "Out of memory",
        "Cannot allocate memory",
        "Memory allocation failure",
        "memory allocation of",
        "instance of 'std::bad_alloc'",
        "Too many open files",
        "Resource temporarily unavailable",
        "Cannot fork",
        "cannot execute '",
        "error while loading shared libraries",
    ];
    let was_killed = |line: &str| regex_is_match!(r"^(.*: line \d+: +\d+ )?Killed( |$)", line);
    let has_sign = |text: &str| was_killed(text) || SIGNS.iter().any(|sign| text.contains(sign));
    let tells = |line: &&str| has_sign(line) && has_sign(&own_words(line));
    output.lines().find(tells).map(str::to_owned)
}

/// A line without what is surely a source's own text. A compiler may put a fault of the machine
/// into an error at any place, and never only into a warning.
fn own_words(line: &str) -> Cow<'_, str> {
    let placed = regex_captures!(
        r"^.+?(?::\d+|\(\d+\)): (warning|note|remark|error)(?: #[\dD-]+)?: (.*)",
        line
    );
    let repeats_source = |message| {
        regex_is_match!(
            r"^(#\s*(error|warning|pragma)|static.assert)|is (deprecated|unavailable)|attribute (error|warning)",
            message
        )
    };
    match placed {
        _ if regex_is_match!(r"^( |\d+ \|)", line) => "".into(),
        Some((_, "error", message)) if !repeats_source(message) => {
            regex_replace_all!(r#""[^"]*""#, message, "")
        }
        Some(_) => "".into(),
        None => line.into(),
    }
}

/// The header or library that an error misses.
pub(crate) fn missing_file(error: &Diagnostic) -> Option<&str> {
    missing_name(&error.message)
}

pub(crate) fn missing_name(message: &str) -> Option<&str> {
    let (_, a, b, c, d) = regex_captures!(
        r#"^(?:(\S+): No such file or directory|'(\S+)' file not found|cannot open source file "(\S+)"|cannot find (-l\w+))"#,
        message
    )?;
    [a, b, c, d].into_iter().find(|name| !name.is_empty())
}

/// The header or library that an error misses, if it is one that a full installation has.
pub(crate) fn missing_part(error: &Diagnostic) -> Option<&str> {
    let name = missing_file(error)?;
    regex_is_match!(
        r"^(-l|[\w/]+/)?(cu(blas|sparse|solver|rand|fft|dnn|file|pti|tensor|dss)|nccl|npp|nv(ml|jpeg|JitLink|rtc|tx|ToolsExt|shmem)|cuda_profiler)",
        name
    )
    .then_some(name)
}

/// The conda-forge package of a header or a `-l` flag that belongs to a common system library.
pub(crate) fn system_package(name: &str) -> Option<&'static str> {
    const PACKAGES: [(&str, &str); 27] = [
        ("zlib", "zlib.h zconf.h -lz"),
        ("bzip2", "bzlib.h -lbz2"),
        ("xz", "lzma.h -llzma"),
        ("zstd", "zstd.h -lzstd"),
        ("lz4-c", "lz4.h -llz4"),
        ("libpng", "png.h -lpng"),
        ("libjpeg-turbo", "jpeglib.h turbojpeg.h -ljpeg -lturbojpeg"),
        ("libtiff", "tiffio.h -ltiff"),
        ("libwebp", "webp/ -lwebp"),
        ("openssl", "openssl/ -lssl -lcrypto"),
        ("libcurl", "curl/ -lcurl"),
        ("libboost-devel", "boost/ -lboost_"),
        ("eigen", "Eigen/ eigen3/"),
        ("openblas", "cblas.h lapacke.h -lopenblas -lblas -lcblas -llapack"),
        ("fftw", "fftw3.h -lfftw3"),
        ("libopencv", "opencv2/ -lopencv_"),
        ("openmpi", "mpi.h -lmpi"),
        ("libaio", "libaio.h -laio"),
        ("libnuma", "numa.h -lnuma"),
        ("tbb-devel", "tbb/ oneapi/ -ltbb"),
        ("hdf5", "hdf5.h -lhdf5"),
        ("ffmpeg", "libavcodec/ libavformat/ libavutil/ -lavcodec -lavformat -lavutil"),
        ("libgl-devel", "GL/ -lGL"),
        ("libegl-devel", "EGL/ -lEGL"),
        ("glm", "glm/"),
        ("sparsehash", "google/dense_hash_ sparsehash/"),
        ("glog", "glog/ -lglog"),
    ];
    let is_it =
        |part: &str| if part.ends_with(['/', '_']) { name.starts_with(part) } else { name == part };
    PACKAGES.iter().find(|(_, parts)| parts.split(' ').any(is_it)).map(|(package, _)| *package)
}

/// What an error in an assembled ROCm lacks, if AMD's own installation might have it.
pub(crate) fn missing_in_rocm(error: &Diagnostic) -> Option<&str> {
    let library = regex_find!(
        r"(?i)(\b|-l)(hip(blas|sparse|solver|rand|fft|cub|rtc)|roc(blas|sparse|solver|rand|fft|prim|wmma|thrust)|rccl|miopen|thrust\b|hip/\S+' file not found|hip/\S+: No such)[\w./]*",
        &error.message
    );
    let place = error.origin.as_deref().or(error.file.as_deref());
    let in_pieced_header =
        |place: &&str| regex_is_match!(r"^<rocm>|^<torch>.*(/hip/|/THH/)", place);
    library.or(place.filter(|place| error.own_file().is_none() && in_pieced_header(place)))
}

/// Whether a symbol belongs to an NVIDIA library that PyTorch loads and the store does not carry.
pub(crate) fn is_absent_cuda_symbol(symbol: &str) -> bool {
    regex_is_match!(r"^(cudnn|nccl|cusparseLt|cufft|cuFile|cupti|nvrtc|nvtx|nvshmem)[A-Z_]", symbol)
}

/// Whether a symbol may belong to BLAS or another library that conda-forge's PyTorch loads and does
/// not contain.
pub(crate) fn is_unbundled_symbol(symbol: &str) -> bool {
    regex_is_match!(
        r"^(cblas_|LAPACKE_|mkl_|MKL_|Sleef_|__kmpc_|[sdcz][a-z0-9]{3,5}_$|_ZNK?(3fmt|4absl|6google8protobuf))",
        symbol
    )
}

/// Whether a demangled symbol belongs to `libc10_hip` or `libtorch_hip`.
pub(crate) fn is_rocm_torch_symbol(name: &str) -> bool {
    regex_is_match!(r"^([^(<]* )?\{?(\w+\()?(c10|at)::(hip|cuda)::", name)
}

#[cfg(test)]
mod tests {
    use kernel_matrix_cells::results::Severity;

    use super::*;

    #[test]
    fn a_killed_compiler_is_the_machines_fault_and_a_quoted_line_is_not() {
        let fault = |code, output: &str| {
            machine_fault(&Finished { exit: Exit::Code(code), output: output.into() })
        };
        assert!(fault(1, "g++: fatal error: Killed signal terminated program cc1plus").is_some());
        assert!(fault(137, "").is_some());
        assert!(fault(1, "").is_some());
        assert!(
            fault(1, "g++: fatal error: cannot execute 'cc1plus': execvp: No such file").is_some()
        );
        assert!(fault(1, "build.sh: line 3: 77 Killed   python gen.py").is_some());
        assert_eq!(fault(1, "a.c:1:1: error: 'bad_alloc' is not a member of 'std'"), None);
        assert_eq!(fault(1, "a.c:1:1: error: no\n    1 | puts(\"out of memory\")"), None);
    }

    #[test]
    fn a_sources_words_are_no_sign_of_a_fault_and_a_compilers_are() {
        for line in [
            r#"k.cpp:1:2: warning: #warning "retry when out of memory" [-Wcpp]"#,
            "k.cpp:1:2: error: #warning out of memory [-Werror=cpp]",
            "k.cpp:1:2: error: #error File too large",
            "k.cpp:1:9: note: '#pragma message: Bus error'",
            "k.cpp:1:1: error: static assertion failed: out of memory",
            "k.cpp:1:1: error: 'f' is deprecated: ran out of memory",
            r#"k.cpp:1:1: error: invalid conversion of '"out of memory"'"#,
            r#"k.cu(3): error: static assertion failed with "Out of memory""#,
            r#"k.cu(3): warning #1215-D: function "f" was declared deprecated ("Bus error")"#,
            "out of memory.cpp:1:1: error: expected ';'",
            r#"12345 | puts("out of memory")"#,
        ] {
            assert_eq!(sign_of_fault(line), None);
        }
        for line in [
            "k.cpp:1:1: internal compiler error: Segmentation fault",
            "k.cpp:9:1: fatal error: error writing to /tmp/a.s: No space left on device",
            "k.cpp:1:10: fatal error: a.h: Too many open files",
            "k.cpp:1:10: error: cannot open file 'a.h': Input/output error",
            "/tmp/a.s:7: Fatal error: can't write 4 bytes to k.o: 'No space left on device'",
            "k.cu(3): catastrophic error: out of memory",
        ] {
            assert_eq!(sign_of_fault(line).as_deref(), Some(line));
        }
    }

    #[test]
    fn only_parts_of_a_toolkit_count_as_missing() {
        let error = |message| Diagnostic::new(Severity::Error, message);
        assert_eq!(missing_part(&error("cudnn.h: No such file or directory")), Some("cudnn.h"));
        assert_eq!(missing_part(&error("cannot find -lnccl: No such file")), Some("-lnccl"));
        assert_eq!(missing_part(&error("THC/THC.h: No such file or directory")), None);
        assert!(missing_in_rocm(&error("use of undeclared identifier 'hipblasSgemm'")).is_some());
        assert!(missing_in_rocm(&error("'thrust/sort.h' file not found")).is_some());
        assert_eq!(missing_in_rocm(&error("use of undeclared identifier '__shfl_sync'")), None);
    }
}
