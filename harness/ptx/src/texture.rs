//! Texture objects. Here one is the address of these fields in global memory.

use crate::rounding::from_f16;
use crate::syntax::types::Type;

const MAGIC: u32 = u32::from_le_bytes(*b"texo");
const ELEMENTS: [Type; 8] =
    [Type::U8, Type::U16, Type::U32, Type::S8, Type::S16, Type::S32, Type::F16, Type::F32];

/// Texels in global memory, and how they are read.
#[derive(Clone, Copy, Debug)]
pub struct Texture {
    pub address: u64,
    /// The type of each channel.
    pub element: Type,
    pub channels: u32,
    /// Zero along an axis that it lacks. The last may count layers.
    pub size: [u32; 3],
    /// The bytes from one row to the next, or zero if it is only fetched from by index.
    pub pitch: u32,
    pub layered: bool,
    pub addressing: [Addressing; 3],
    pub border: [u32; 4],
    pub interpolates: bool,
    /// Whether coordinates go from 0 to 1.
    pub scales_coordinates: bool,
    /// Whether integers are read as numbers up to 1.
    pub scales_values: bool,
}

/// What lies beyond the edges, in the order of `cudaTextureAddressMode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addressing {
    Wrap,
    Clamp,
    Mirror,
    Border,
}

impl Addressing {
    pub const ALL: [Self; 4] = [Self::Wrap, Self::Clamp, Self::Mirror, Self::Border];
}

impl Texture {
    pub(crate) const BYTES: u32 = 80;

    pub fn texel_bytes(&self) -> u32 {
        self.channels * self.element.bytes()
    }

    /// The bytes to put in global memory.
    pub fn encode(&self) -> Vec<u8> {
        let element =
            ELEMENTS.iter().position(|&ty| ty == self.element).map_or(u32::MAX, |at| at as u32);
        let flags = [self.layered, self.interpolates, self.scales_coordinates, self.scales_values];
        let words: [&[u32]; 5] = [
            &[
                MAGIC,
                self.address as u32,
                (self.address >> 32) as u32,
                element,
                self.channels,
                self.pitch,
            ],
            &self.size,
            &self.addressing.map(|mode| mode as u32),
            &self.border,
            &flags.map(u32::from),
        ];
        words.concat().into_iter().flat_map(u32::to_le_bytes).collect()
    }

    /// The reverse, from the word at each index.
    pub(crate) fn decode(word: impl Fn(usize) -> u32) -> Option<Self> {
        let texture = Self {
            address: u64::from(word(2)) << 32 | u64::from(word(1)),
            element: *ELEMENTS.get(word(3) as usize)?,
            channels: word(4).min(4),
            pitch: word(5),
            size: [6, 7, 8].map(&word),
            addressing: [9, 10, 11].map(|at| Addressing::ALL[word(at) as usize % 4]),
            border: [12, 13, 14, 15].map(&word),
            layered: word(16) != 0,
            interpolates: word(17) != 0,
            scales_coordinates: word(18) != 0,
            scales_values: word(19) != 0,
        };
        (word(0) == MAGIC).then_some(texture)
    }

    /// The two texels around a coordinate, each with its weight in 256ths. None is the border.
    pub(crate) fn neighbours(&self, axis: usize, coordinate: f32) -> [(Option<u32>, u32); 2] {
        let size = i64::from(self.size[axis].max(1));
        let scale = if self.scales_coordinates { 256 * size } else { 256 };
        let scaled = (f64::from(coordinate) * scale as f64).clamp(-1e18, 1e18);
        let fixed = if self.interpolates {
            (scaled + 0.5).floor() as i64 - 128
        } else {
            scaled.floor() as i64 & !255
        };
        let inside = |at: i64| match self.addressing[axis] {
            Addressing::Border => (0..size).contains(&at).then_some(at),
            Addressing::Wrap if self.scales_coordinates => Some(at.rem_euclid(size)),
            Addressing::Mirror if self.scales_coordinates => {
                Some(at.rem_euclid(2 * size).min((-1 - at).rem_euclid(2 * size)))
            }
            _ => Some(at.clamp(0, size - 1)),
        };
        let (at, weight) = (fixed >> 8, fixed as u32 % 256);
        [(at, 256 - weight), (at + 1, weight)]
            .map(|(at, weight)| (inside(at).map(|at| at as u32), weight))
    }

    /// What a kernel gets for the bits of a channel.
    pub(crate) fn value(&self, bits: u64) -> u32 {
        let ty = self.element;
        match ty {
            Type::F16 => from_f16(bits as u32).to_bits(),
            _ if self.scales_values && ty.bytes() < 4 => {
                (ty.integer(bits) as f32 / ty.range().1 as f32).max(-1.0).to_bits()
            }
            _ => ty.integer(bits) as u32,
        }
    }
}
