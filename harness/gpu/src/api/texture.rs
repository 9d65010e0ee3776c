//! Texture objects.

use kernel_matrix_ptx::{Addressing, Texture, Type};

use crate::{
    abi::{Address, Handle, In, Out},
    array::{Channels, LAYERED},
    gpu::{Gpu, runtime},
    status::{Outcome, Status},
};

/// `cudaResourceDesc`, whose kind tells how many of the fields there are.
#[repr(C)]
struct Resource {
    kind: i32,
    /// An array, or an address.
    source: Address,
    channels: Channels,
    /// In bytes for linear memory, and otherwise in texels.
    width: usize,
    height: usize,
    pitch: usize,
}

/// `cudaTextureDesc`, up to what only mipmaps use.
#[repr(C)]
struct Sampler {
    addressing: [u32; 3],
    interpolates: i32,
    scales_values: i32,
    is_srgb: i32,
    border: [u32; 4],
    scales_coordinates: i32,
}

fn describe(gpu: &mut Gpu, resource: &Resource, sampler: &Sampler) -> Outcome<Texture> {
    let &Resource { kind, source, width, height, pitch, .. } = resource;
    let array = if kind == 0 { Some(gpu.array(source as Handle)?) } else { None };
    if kind == 1 || sampler.is_srgb != 0 {
        return Err(gpu.log.lack("mipmaps and sRGB textures"));
    }
    let (element, channels) = array.map_or(resource.channels, |it| it.channels).texel(gpu)?;
    let texel = (channels * element.bytes()) as usize;
    let (address, size, pitch) = match (array, kind) {
        (Some(it), _) => (it.start, [it.size.width, it.size.height, it.size.depth], it.pitch()),
        _ if source == 0 || !source.is_multiple_of(512) => return Err(Status::INVALID_VALUE),
        (_, 2) if (1..=1 << 28).contains(&(width / texel)) => (source, [width / texel, 0, 0], 0),
        (_, 3)
            if pitch % 32 == 0
                && pitch < 1 << 21
                && (1..=pitch / texel).contains(&width)
                && (1..=65_000).contains(&height) =>
        {
            (source, [width, height, 0], pitch)
        }
        _ => return Err(Status::INVALID_VALUE),
    };
    let (interpolates, scales_values) = (sampler.interpolates != 0, sampler.scales_values != 0);
    if scales_values && (element.is_float() || element.bytes() == 4) {
        return Err(Status::INVALID_NORM);
    }
    if interpolates && !scales_values && !element.is_float() {
        return Err(Status::INVALID_FILTER);
    }
    let addressing = sampler.addressing.map(|mode| Addressing::ALL[mode as usize % 4]);
    if addressing.contains(&Addressing::Border) && sampler.border != [0; 4] && element != Type::F32
    {
        return Err(gpu.log.lack("a border colour for a texture that is not of floats"));
    }
    Ok(Texture {
        address,
        element,
        channels,
        size: size.map(|size| size as u32),
        pitch: pitch as u32,
        layered: array.is_some_and(|array| array.flags & LAYERED != 0),
        addressing,
        border: sampler.border,
        interpolates,
        scales_coordinates: sampler.scales_coordinates != 0,
        scales_values,
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaCreateTextureObject(
    result: Out<Address>,
    resource: In<Resource>,
    sampler: In<Sampler>,
    view: usize,
) -> Status {
    runtime(|gpu| {
        gpu.ready()?;
        if view != 0 {
            return Err(gpu.log.lack("a texture with a view of its resource"));
        }
        let bytes = describe(gpu, resource.get()?, sampler.get()?)?.encode();
        let object = gpu.memory.device.allocate("a texture object", bytes.len(), 0);
        gpu.memory.device.write(object, &bytes).map_err(|_| Status::UNKNOWN)?;
        result.set(object)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaDestroyTextureObject(object: Address) -> Status {
    runtime(|gpu| match object {
        0 => Ok(()),
        _ if gpu.memory.blocks.contains_key(&object) => Err(Status::INVALID_VALUE),
        _ => gpu.memory.device.free(object).map_err(|_| Status::INVALID_VALUE),
    })
}
