//! Specialised kernels: compiled once, kept for each context, and launched.

use std::collections::{HashMap, HashSet};
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use batchlin_core::{Error, Result};
use batchlin_kernels::Kernel;
use cudarc::driver::sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
use cudarc::driver::{CudaContext, CudaFunction, CudaStream, result};
use cudarc::nvrtc::Ptx;
use smallvec::SmallVec;

use super::nvrtc::Nvrtc;
use super::{Checked, Limits, disk};

type Defines = SmallVec<[(&'static str, i64); 32]>;

type Functions = HashMap<Variant, Arc<CudaFunction>>;

/// The kernels of each context. They keep it alive, so its address is never reused.
static LOADED: LazyLock<RwLock<HashMap<usize, Functions>>> = LazyLock::new(RwLock::default);

/// A kernel with values for its macros.
#[derive(Clone)]
pub(crate) struct Variant {
    kernel: &'static Kernel,
    defines: Defines,
}

impl Variant {
    pub fn of(kernel: &'static Kernel) -> Self {
        Self { kernel, defines: Defines::new() }
    }

    /// Defines the macro `name`. Types go by their code, which `TypeOf` in `common.cuh` decodes.
    pub fn with(mut self, name: &'static str, value: impl TryInto<i64>) -> Self {
        self.defines.push((name, value.try_into().unwrap_or(i64::MAX)));
        self
    }

    fn options(&self) -> Vec<String> {
        self.defines.iter().map(|(name, value)| format!("-D{name}={value}")).collect()
    }

    /// Compiles, past the caches. Needs no GPU.
    pub fn compile(&self, limits: &Limits) -> Result<Vec<u8>> {
        let _span = tracing::debug_span!("compile", kernel = ?self, limits.arch).entered();
        Nvrtc::get()?.compile(self.kernel, &self.options(), limits)
    }

    fn image(&self, limits: &Limits) -> Result<Vec<u8>> {
        let target = (Nvrtc::get()?.version, limits.arch, limits.lowered);
        let toolchain = format!("{} {target:?} {self:?}", env!("CARGO_PKG_VERSION"));
        let sources =
            self.kernel.headers.iter().chain([&self.kernel.source]).map(|source| source.text);
        let entry = disk::Entry::new(sources.chain([toolchain.as_str()]));
        if let Some(image) = entry.as_ref().and_then(disk::Entry::read) {
            return Ok(image);
        }
        let image = self.compile(limits)?;
        if let Some(Err(error)) = entry.map(|entry| entry.write(&image)) {
            tracing::debug!(%error, "cannot write the kernel cache");
        }
        Ok(image)
    }

    pub(super) fn load(&self, context: &Arc<CudaContext>, limits: &Limits) -> Result<CudaFunction> {
        let module = context
            .load_module(Ptx::from_binary(self.image(limits)?))
            .checked("cuModuleLoadData")?;
        let function = module.load_function(self.kernel.entry).checked("cuModuleGetFunction")?;
        let dynamic = limits.shared_per_block as i32
            - function.shared_size_bytes().checked("cuFuncGetAttribute")?;
        function
            .set_attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, dynamic)
            .checked("cuFuncSetAttribute")?;
        Ok(function)
    }

    fn loaded(&self, context: &CudaContext) -> Option<Arc<CudaFunction>> {
        let known = LOADED.read().unwrap_or_else(PoisonError::into_inner);
        known.get(&(context.cu_ctx() as usize))?.get(self).cloned()
    }

    pub fn is_loaded(&self, context: &CudaContext) -> bool {
        self.loaded(context).is_some()
    }

    fn function(&self, context: &Arc<CudaContext>) -> Result<Arc<CudaFunction>> {
        if let Some(function) = self.loaded(context) {
            return Ok(function);
        }
        // Compiling holds no lock, so that other threads go on launching.
        let function = Arc::new(self.load(context, &Limits::of(context)?)?);
        let mut known = LOADED.write().unwrap_or_else(PoisonError::into_inner);
        let functions = known.entry(context.cu_ctx() as usize).or_default();
        Ok(functions.entry(self.clone()).or_insert(function).clone())
    }
}

/// Compiles kernels side by side, to shorten a first call. One that fails here does again in its
/// launch, which reports it.
pub(crate) fn load_together(context: &Arc<CudaContext>, variants: &HashSet<Variant>) {
    std::thread::scope(|scope| {
        for variant in variants {
            let _ = std::thread::Builder::new().spawn_scoped(scope, || variant.function(context));
        }
    });
}

impl PartialEq for Variant {
    fn eq(&self, other: &Self) -> bool {
        self.kernel.entry == other.kernel.entry && self.defines == other.defines
    }
}

impl Eq for Variant {}

impl Hash for Variant {
    /// Every launch looks its kernel up, so this skips the macros' names.
    fn hash<H: Hasher>(&self, state: &mut H) {
        let mix = |sum: i64, &(_, value): &(_, i64)| sum.wrapping_mul(1_000_003) ^ value;
        state.write_i64(self.defines.iter().fold(self.kernel.entry.len() as i64, mix));
    }
}

impl std::fmt::Debug for Variant {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {}", self.kernel.entry, self.options().join(" "))
    }
}

/// The size of a launch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid {
    pub blocks: usize,
    pub threads: usize,
    /// Dynamic shared memory a block, in bytes.
    pub shared: usize,
}

impl Grid {
    /// For at least this many threads that need no shared memory.
    pub fn of_threads(count: usize) -> Self {
        Self { blocks: count.div_ceil(256), threads: 256, shared: 0 }
    }
}

/// Where launches go.
pub(crate) trait Queue {
    /// # Safety
    /// As for [`launch`].
    unsafe fn launch<A>(&mut self, variant: &Variant, grid: Grid, arguments: &A) -> Result<()>;
}

impl Queue for &CudaStream {
    unsafe fn launch<A>(&mut self, variant: &Variant, grid: Grid, arguments: &A) -> Result<()> {
        // SAFETY: the caller vouches for the arguments.
        unsafe { launch(self, variant, grid, arguments) }
    }
}

/// Compiles each kernel for a device with these limits, and launches none.
#[cfg(test)]
pub(crate) struct Compiler(pub Limits);

#[cfg(test)]
impl Queue for Compiler {
    unsafe fn launch<A>(&mut self, variant: &Variant, grid: Grid, _: &A) -> Result<()> {
        assert!(grid.shared <= self.0.shared_per_block && grid.threads <= 1024, "{variant:?}");
        assert!(variant.compile(&self.0)?.starts_with(b"\x7fELF"), "{variant:?}");
        Ok(())
    }
}

/// Queues a kernel whose one parameter is `arguments`. An empty grid does nothing.
///
/// # Safety
/// `A` has the layout of the kernel's parameter, and the kernel stays within the buffers it names.
pub(crate) unsafe fn launch<A>(
    stream: &CudaStream,
    variant: &Variant,
    grid: Grid,
    arguments: &A,
) -> Result<()> {
    if grid.blocks == 0 {
        return Ok(());
    }
    if grid.blocks > i32::MAX as usize {
        let expected = format!("at most {} thread blocks", i32::MAX);
        return Err(Error::argument(variant.kernel.entry, "batch", expected, grid.blocks));
    }
    tracing::trace!(kernel = ?variant, ?grid, "launch");
    let context = stream.context();
    context.bind_to_thread().checked("cuCtxSetCurrent")?;
    let function = variant.function(context)?;
    let mut parameters = [std::ptr::from_ref(arguments).cast_mut().cast()];
    let (blocks, threads) = ((grid.blocks as u32, 1, 1), (grid.threads as u32, 1, 1));
    // SAFETY: the caller vouches for the arguments, which the driver copies before it returns.
    unsafe {
        result::launch_kernel(
            function.cu_function(),
            blocks,
            threads,
            grid.shared as u32,
            stream.cu_stream(),
            &mut parameters,
        )
    }
    .checked("cuLaunchKernel")
}

/// Queues the zeroing of `bytes` from `address`.
///
/// # Safety
/// They lie in a buffer that may be written.
pub(crate) unsafe fn clear(stream: &CudaStream, address: u64, bytes: usize) -> Result<()> {
    stream.context().bind_to_thread().checked("cuCtxSetCurrent")?;
    // SAFETY: the caller vouches for the buffer.
    unsafe { result::memset_d8_async(address, 0, bytes, stream.cu_stream()) }
        .checked("cuMemsetD8Async")
}
