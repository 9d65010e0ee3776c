//! NVIDIA's container of the code of one source file, with an image for each architecture.

pub const MAGIC: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
/// The bytes from which [`length`] can tell the whole length.
pub const HEADER_BYTES: usize = 16;

const PTX: u64 = 1;
const CUBIN: u64 = 2;
/// The flags of an image.
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const SUFFIXES: [(u64, &str); 2] = [(0x10_0000, "a"), (0x20_0000, "f")];

/// What an image was made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    /// Such as 90.
    pub number: u32,
    pub suffix: &'static str,
    pub is_ptx: bool,
}

pub struct Image<'a> {
    pub target: Target,
    pub code: Code<'a>,
}

pub enum Code<'a> {
    Plain(&'a [u8]),
    Zstd(&'a [u8]),
    /// With the size that it unpacks to.
    Lz4(&'a [u8], u64),
}

impl Target {
    /// Whether it runs on a card of an architecture such as 90.
    pub fn runs_on(self, card: u32) -> bool {
        match self.suffix {
            "a" => self.number == card,
            "" if self.is_ptx => self.number <= card,
            _ => self.number <= card && self.number / 10 == card / 10,
        }
    }
}

/// The length of the fat binary that `bytes` start with.
pub fn length(bytes: &[u8]) -> Option<usize> {
    bytes.strip_prefix(&MAGIC)?;
    number::<2>(bytes, 6)?.checked_add(number::<8>(bytes, 8)?).map(|length| length as usize)
}

/// The cubins and the PTX of the fat binary that `bytes` start with.
pub fn images(bytes: &[u8]) -> Option<Vec<Image<'_>>> {
    let mut rest = body(bytes, number::<2>(bytes, 6)?, length(bytes)?)?;
    let mut images = Vec::new();
    while !rest.is_empty() {
        let (kind, flags, header) =
            (number::<2>(rest, 0)?, number::<8>(rest, 40)?, number::<4>(rest, 4)?);
        let end = header.checked_add(number::<8>(rest, 8)?)? as usize;
        let code = body(rest, header, end)?;
        if kind == PTX || kind == CUBIN {
            let suffix = SUFFIXES.iter().find(|(flag, _)| flags & flag != 0);
            let target = Target {
                number: number::<4>(rest, 28)? as u32,
                suffix: suffix.map_or("", |(_, suffix)| suffix),
                is_ptx: kind == PTX,
            };
            let packed = || code.get(..number::<4>(rest, 16)? as usize);
            let code = match flags & (LZ4 | ZSTD) {
                0 => Code::Plain(code),
                LZ4 => Code::Lz4(packed()?, number::<8>(rest, 56)?),
                _ => Code::Zstd(packed()?),
            };
            images.push(Image { target, code });
        }
        rest = &rest[end..];
    }
    Some(images)
}

/// The little-endian number of `N` bytes at an offset.
pub fn number<const N: usize>(bytes: &[u8], at: usize) -> Option<u64> {
    let mut word = [0; 8];
    word[..N].copy_from_slice(bytes.get(at..at + N)?);
    Some(u64::from_le_bytes(word))
}

/// What follows a header.
fn body(bytes: &[u8], header: u64, end: usize) -> Option<&[u8]> {
    if header == 0 { None } else { bytes.get(header as usize..end) }
}
