//! Asking the driver what a device can do.

use std::sync::{Arc, OnceLock};

use batchlin_core::{Error, Result};
use batchlin_kernels::IDLE;
use cudarc::driver::CudaContext;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};

use super::{Checked, Limits, Variant};

impl Limits {
    const T4: Self = Self {
        arch: 75,
        shared_per_block: 64 << 10,
        multiprocessors: 40,
        cluster: 1,
        lowered: false,
    };
    const RTX: Self = Self {
        arch: 86,
        shared_per_block: 99 << 10,
        multiprocessors: 28,
        cluster: 1,
        lowered: false,
    };

    /// The oldest and the newest architecture that tests compile for: a T4 and an H100.
    #[cfg(test)]
    pub const TESTED: [Self; 2] = [
        Self::T4,
        Self {
            arch: 90,
            shared_per_block: 227 << 10,
            multiprocessors: 132,
            cluster: 8,
            lowered: false,
        },
    ];

    /// No more than the card that `BATCHLIN_CUDA_LIMITS` names has.
    fn lowered_to(self, name: &str) -> Result<Self> {
        let card = match name {
            "" => return Ok(self),
            "t4" => Self::T4,
            "rtx3060" => Self::RTX,
            _ => {
                return Err(Error::argument("cuda", "BATCHLIN_CUDA_LIMITS", "t4 or rtx3060", name));
            }
        };
        Ok(Self {
            arch: self.arch.min(card.arch),
            shared_per_block: self.shared_per_block.min(card.shared_per_block),
            multiprocessors: self.multiprocessors.min(card.multiprocessors),
            cluster: self.cluster.min(card.cluster),
            lowered: card.arch < self.arch,
        })
    }

    /// Asks the driver once for each device.
    pub fn of(context: &Arc<CudaContext>) -> Result<Self> {
        static KNOWN: [OnceLock<Limits>; 64] = [const { OnceLock::new() }; 64];
        let Some(known) = KNOWN.get(context.ordinal()) else { return Self::query(context) };
        known
            .get()
            .copied()
            .map_or_else(|| Self::query(context).map(|limits| *known.get_or_init(|| limits)), Ok)
    }

    fn query(context: &Arc<CudaContext>) -> Result<Self> {
        let get = |attribute| context.attribute(attribute).checked("cuDeviceGetAttribute");
        let major = get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let own = Self {
            arch: (10 * major + minor) as u32,
            shared_per_block: get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
                as usize,
            multiprocessors: get(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
            cluster: 1,
            lowered: false,
        };
        let own = Self { cluster: own.largest_cluster(context)?, ..own };
        own.lowered_to(
            &std::env::var_os("BATCHLIN_CUDA_LIMITS").unwrap_or_default().to_string_lossy(),
        )
    }

    /// Small cards, and slices of large ones, have too few multiprocessors in a group for 8.
    fn largest_cluster(&self, context: &Arc<CudaContext>) -> Result<usize> {
        if self.arch < 90 {
            return Ok(1);
        }
        context.bind_to_thread().checked("cuCtxSetCurrent")?;
        let function = Variant::of(&IDLE).load(context, self)?;
        // Blocks that each fill a multiprocessor.
        let config = sys::CUlaunchConfig {
            gridDimX: 8,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: 1024,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: self.shared_per_block as u32,
            hStream: std::ptr::null_mut(),
            attrs: std::ptr::null_mut(),
            numAttrs: 0,
        };
        let mut size = 0;
        // SAFETY: it only reads the function and the configuration, and writes one integer.
        unsafe {
            sys::cuOccupancyMaxPotentialClusterSize(&mut size, function.cu_function(), &config)
        }
        .result()
        .checked("cuOccupancyMaxPotentialClusterSize")?;
        Ok(1 << size.clamp(1, 8).ilog2())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_only_ever_lowered() {
        let [t4, h100] = Limits::TESTED;
        let [lower, same] = [h100, t4].map(|own| own.lowered_to("rtx3060").unwrap());
        assert_eq!((lower.arch, lower.shared_per_block, lower.lowered), (86, 99 << 10, true));
        assert_eq!((same.arch, same.shared_per_block, same.lowered), (75, 64 << 10, false));
        assert!(h100.lowered_to("v100").unwrap_err().to_string().contains("v100"));
    }
}
