//! What a real device accepts.

const KIB: usize = 1024;

/// The limits of the devices of one architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Major and minor.
    pub compute_capability: (u32, u32),
    /// Shared memory of a block that has not asked for more.
    pub max_shared: usize,
    /// Shared memory of a block that has.
    pub max_shared_optin: usize,
    pub shared_per_multiprocessor: usize,
    pub threads_per_multiprocessor: u32,
    pub blocks_per_multiprocessor: u32,
    /// Shared memory that the system takes beside each block's own.
    pub reserved_shared: usize,
    pub max_threads: u32,
    pub max_block: [u32; 3],
    pub max_grid: [u32; 3],
}

impl Limits {
    /// The limits for a target such as `sm_90a`. One that is unknown gets those of sm_86, the
    /// smallest among recent devices.
    pub fn of(target: &str) -> Limits {
        let digits: String = target.chars().filter(char::is_ascii_digit).collect();
        let number = digits.parse().unwrap_or(86);
        let (optin, shared, threads) = match number {
            ..=51 | 53 | 60 | 62 => (48, 64, 2048),
            52 | 61 => (48, 96, 2048),
            70 | 72 => (96, 96, 2048),
            75 => (64, 64, 1024),
            80 => (163, 164, 2048),
            87 => (163, 164, 1536),
            90 | 100 | 103 => (227, 228, 2048),
            101 | 110 => (227, 228, 1536),
            _ => (99, 100, 1536),
        };
        let blocks = match number {
            75 | 86 | 87 | 88 => 16,
            89 | 101 | 110 | 120.. => 24,
            _ => 32,
        };
        Limits {
            compute_capability: (number / 10, number % 10),
            max_shared: 48 * KIB,
            max_shared_optin: optin * KIB,
            shared_per_multiprocessor: shared * KIB,
            threads_per_multiprocessor: threads,
            blocks_per_multiprocessor: blocks,
            reserved_shared: if number >= 80 { KIB } else { 0 },
            max_threads: 1024,
            max_block: [1024, 1024, 64],
            max_grid: [i32::MAX as u32, 65535, 65535],
        }
    }
}
