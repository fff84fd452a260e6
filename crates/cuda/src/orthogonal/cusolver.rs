//! cuSOLVER, loaded when a large matrix first needs it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::c_int;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use batchlin_core::{Element, Error, Result};
use cudarc::driver::{CudaContext, CudaStream};
use libloading::Library;

use crate::runtime::Checked;

/// Its versions in CUDA 13 and in CUDA 12.
static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| {
    let name = |major| {
        if cfg!(windows) {
            format!("cusolver64_{major}.dll")
        } else {
            format!("libcusolver.so.{major}")
        }
    };
    // SAFETY: its initializers have no preconditions.
    [12, 11].into_iter().find_map(|major| unsafe { Library::new(name(major)) }.ok())
});

/// A handle for each context, which it keeps alive.
type Handles = HashMap<usize, (usize, Arc<CudaContext>)>;
static HANDLES: LazyLock<Mutex<Handles>> = LazyLock::new(Mutex::default);

/// Calls a function whose parameters are the handle and then these, which are written with their types.
macro_rules! cusolver {
    ($solver:expr, $name:expr, $($argument:expr => $type:ty),*) => {
        $solver.call::<unsafe extern "C" fn(usize, $($type),*) -> std::ffi::c_int>($name, |function, handle| function(handle, $($argument),*))
    };
}
pub(super) use cusolver;

/// The only use of the handles, while it lives. Their work must be done before it goes, since they hold
/// memory of their own on the device.
pub(super) struct Solver {
    library: &'static Library,
    handle: usize,
    letter: char,
    _lock: MutexGuard<'static, Handles>,
}

impl Solver {
    pub fn on(stream: &CudaStream, compute: Element) -> Result<Self> {
        let detail = "matrices of more than 256 rows and columns need cuSOLVER, which is in the CUDA toolkit (package \
                      libcusolver): install it, and put its folder on the library path";
        let library = LIBRARY
            .as_ref()
            .ok_or_else(|| Error::device("loading cuSOLVER", "library not found", detail))?;
        let (context, letter) = (stream.context(), if compute == Element::F64 { 'D' } else { 'S' });
        context.bind_to_thread().checked("cuCtxSetCurrent")?;
        let mut lock = HANDLES.lock().unwrap_or_else(PoisonError::into_inner);
        let handle = match lock.entry(context.cu_ctx() as usize) {
            Entry::Occupied(known) => known.get().0,
            Entry::Vacant(place) => {
                let mut handle = 0;
                // SAFETY: that is the signature in cusolverDn.h.
                unsafe {
                    checked::<unsafe extern "C" fn(*mut usize) -> c_int>(
                        library,
                        "cusolverDnCreate",
                        |create| create(&mut handle),
                    )
                }?;
                place.insert((handle, context.clone())).0
            }
        };
        // SAFETY: likewise.
        unsafe {
            checked::<unsafe extern "C" fn(usize, usize) -> c_int>(
                library,
                "cusolverDnSetStream",
                |set| set(handle, stream.cu_stream() as usize),
            )
        }?;
        Ok(Self { library, handle, letter, _lock: lock })
    }

    /// Calls LAPACK's routine `name` in our precision.
    ///
    /// # Safety
    /// `F` is its type.
    pub unsafe fn call<F: Copy>(
        &self,
        name: &str,
        run: impl FnOnce(F, usize) -> c_int,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the type.
        unsafe {
            checked(self.library, &format!("cusolverDn{}{name}", self.letter), |function| {
                run(function, self.handle)
            })
        }
    }
}

/// # Safety
/// `F` is the function's type.
unsafe fn checked<F: Copy>(
    library: &Library,
    name: &str,
    run: impl FnOnce(F) -> c_int,
) -> Result<()> {
    // SAFETY: the caller vouches for the type, and the library is never unloaded.
    match unsafe { library.get::<F>(name) }.map(|function| run(*function)) {
        Ok(0) => Ok(()),
        Ok(status) => {
            Err(Error::device("cuSOLVER", format!("status {status}"), format!("in {name}")))
        }
        Err(error) => Err(Error::device("cuSOLVER", "symbol not found", error)),
    }
}
