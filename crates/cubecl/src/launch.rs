//! What every launch needs: buffers, a grid, and the device's limits.

use batchlin_core::{Element, Error, Result, require_len};
use cubecl::ir::features::Plane;
use cubecl::ir::{FloatKind, HardwareProperties};
use cubecl::prelude::*;
use cubecl::server::Handle;

/// The units of a cube in kernels whose units work alone. Every device allows this many.
pub(crate) const UNITS: usize = 128;

/// Checks that the device can make, and bind, a buffer of this size. A launch past it is dropped.
///
/// # Errors
/// If it cannot.
pub fn require_buffer(client: &Client, op: &'static str, bytes: usize) -> Result<()> {
    let most = client.properties().memory.max_page_size;
    if bytes as u64 > most {
        let expected = format!("at most {most} bytes, the size of this device's largest buffer");
        return Err(Error::argument(op, "result", expected, bytes));
    }
    Ok(())
}

/// The launches of one call.
pub(crate) struct Launcher<'a> {
    pub client: &'a Client,
    pub op: &'static str,
    /// The bytes of a float: 4 or 8.
    pub bytes: usize,
    pub address: AddressType,
}

impl<'a> Launcher<'a> {
    /// `reach` bounds every offset, and every unit's number, in the call's kernels. `largest` is the
    /// length of the longest buffer that it makes.
    pub fn new(
        client: &'a Client,
        op: &'static str,
        element: Element,
        reach: usize,
        largest: usize,
    ) -> Result<Self> {
        // Grids are rounded up, so the last units' numbers need some room too.
        const NARROW: usize = u32::MAX as usize - (1 << 26);
        let address = if reach <= NARROW { AddressType::U32 } else { AddressType::U64 };
        if !client.features().types.address.contains(&address) {
            let expected = format!("at most {NARROW} elements, as this device has 32-bit offsets");
            return Err(Error::argument(op, "operands", expected, reach));
        }
        let bytes = element.compute().bytes();
        require_buffer(client, op, largest.saturating_mul(bytes))?;
        Ok(Self { client, op, bytes, address })
    }

    pub fn float(&self) -> ElemType {
        float(if self.bytes == 8 { Element::F64 } else { Element::F32 })
    }

    pub fn hardware(&self) -> &HardwareProperties {
        &self.client.properties().hardware
    }

    /// Whether a cube can share this many floats.
    pub fn has_shared(&self, len: usize) -> bool {
        len * self.bytes <= self.hardware().max_shared_memory_size
    }

    /// The neighbouring units that are sure to lie in one plane, and can shuffle.
    pub fn lanes(&self) -> usize {
        let shuffles = self.client.features().plane.contains(Plane::Ops);
        if shuffles { self.hardware().plane_size_min as usize } else { 1 }
    }

    /// A grid of at least this many cubes. Kernels skip the extra ones.
    pub fn cubes(&self, cubes: usize) -> CubeCount {
        let (most_x, most_y, _) = self.hardware().max_cube_count;
        let layers = cubes.div_ceil(most_x as usize);
        let z = layers.div_ceil(most_y as usize);
        let y = layers.div_ceil(z);
        CubeCount::Static(cubes.div_ceil(y * z) as u32, y as u32, z as u32)
    }

    /// The grid and the cube for `units` that work alone.
    pub fn spread(&self, units: usize) -> (CubeCount, CubeDim) {
        (self.cubes(units.div_ceil(UNITS)), CubeDim::new_1d(UNITS as u32))
    }

    /// Room for `len` floats. It is never empty, since not every runtime binds an empty buffer.
    pub fn floats(&self, len: usize) -> Handle {
        self.client.empty(len.max(1) * self.bytes)
    }

    /// Room for `len` integers.
    pub fn ints(&self, len: usize) -> Handle {
        self.client.empty(len.max(1) * size_of::<u32>())
    }

    /// Checks that an operand's buffer holds `span` elements of `bytes` each.
    pub fn require(
        &self,
        name: &'static str,
        handle: &Handle,
        span: usize,
        bytes: usize,
    ) -> Result<()> {
        require_len(self.op, name, handle.size_in_used() as usize / bytes, span)
    }

    /// An operand's floats, checked to hold `span`. Where there are none, something that can be bound.
    pub fn input(
        &self,
        name: &'static str,
        handle: Option<&Handle>,
        span: usize,
    ) -> Result<Handle> {
        match handle.filter(|_| span > 0) {
            Some(handle) => self.require(name, handle, span, self.bytes).map(|()| handle.clone()),
            None => Ok(self.floats(0)),
        }
    }

    pub fn of_floats(&self, handle: &Handle) -> BufferArg {
        elements(handle, self.bytes)
    }

    pub fn of_ints(&self, handle: &Handle) -> BufferArg {
        elements(handle, size_of::<u32>())
    }
}

pub(crate) fn float(element: Element) -> ElemType {
    ElemType::Float(match element {
        Element::F16 => FloatKind::F16,
        Element::BF16 => FloatKind::BF16,
        Element::F32 => FloatKind::F32,
        Element::F64 => FloatKind::F64,
    })
}

/// A buffer of elements that have this many bytes.
pub(crate) fn elements(handle: &Handle, bytes: usize) -> BufferArg {
    // SAFETY: the length is the buffer's own.
    unsafe { BufferArg::from_raw_parts(handle.clone(), handle.size_in_used() as usize / bytes) }
}
