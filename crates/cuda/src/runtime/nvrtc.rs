//! NVRTC, loaded on first use, so that its absence is an error and not a failure to start.

use std::ffi::{CStr, CString, OsString, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use batchlin_core::{Error, Result};
use batchlin_kernels::Kernel;
use libloading::Library;

use super::Limits;

type Program = *mut c_void;
type Strings = *const *const c_char;
type Create = unsafe extern "C" fn(
    *mut Program,
    *const c_char,
    *const c_char,
    c_int,
    Strings,
    Strings,
) -> c_int;

/// Calls the NVRTC function `$name`, which has type `$type`, and checks its status.
macro_rules! call {
    ($nvrtc:expr, $name:tt: $type:ty, $($argument:expr),*) => {{
        // SAFETY: `$type` is the signature in nvrtc.h, and each pointer is valid for the call.
        let status = unsafe { $nvrtc.symbol::<$type>($name)?($($argument),*) };
        $nvrtc.check($name, status)
    }};
}

pub(crate) struct Nvrtc {
    library: Library,
    pub version: (c_int, c_int),
    archs: Vec<c_int>,
}

impl Nvrtc {
    pub fn get() -> Result<&'static Self> {
        static LOADED: OnceLock<Nvrtc> = OnceLock::new();
        if let Some(nvrtc) = LOADED.get() {
            return Ok(nvrtc);
        }
        let nvrtc = Self::load(&candidates())?;
        Ok(LOADED.get_or_init(|| nvrtc))
    }

    fn load(candidates: &[OsString]) -> Result<Self> {
        // SAFETY: NVRTC's initializers have no preconditions.
        let found = candidates.iter().find_map(|name| unsafe { Library::new(name) }.ok());
        let Some(library) = found else {
            let detail = format!(
                "install NVRTC, which is in the CUDA toolkit (package cuda-nvrtc), and put its folder on \
                 the library path, or set BATCHLIN_NVRTC to the library file; tried {candidates:?}"
            );
            return Err(Error::device("loading NVRTC", "library not found", detail));
        };
        let mut nvrtc = Self { library, version: (0, 0), archs: Vec::new() };
        let (mut major, mut minor, mut count) = (0, 0, 0);
        call!(nvrtc, "nvrtcVersion": unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int, &mut major, &mut minor)?;
        call!(nvrtc, "nvrtcGetNumSupportedArchs": unsafe extern "C" fn(*mut c_int) -> c_int, &mut count)?;
        let mut archs = vec![0; count as usize];
        call!(nvrtc, "nvrtcGetSupportedArchs": unsafe extern "C" fn(*mut c_int) -> c_int, archs.as_mut_ptr())?;
        (nvrtc.version, nvrtc.archs) = ((major, minor), archs);
        Ok(nvrtc)
    }

    /// Machine code, or PTX for the driver to finish if the GPU is newer than NVRTC or its limits.
    pub fn compile(&self, kernel: &Kernel, defines: &[String], limits: &Limits) -> Result<Vec<u8>> {
        let arch = limits.arch;
        let older =
            self.archs.iter().map(|&known| known as u32).filter(|&known| known <= arch).max();
        let Some(target) = older else {
            let detail = format!(
                "NVRTC {:?} cannot compile for sm_{arch}: install an older CUDA toolkit",
                self.version
            );
            return Err(Error::device("nvrtcGetSupportedArchs", "unsupported GPU", detail));
        };
        let native = target == arch && !limits.lowered;
        let target =
            format!("--gpu-architecture={}_{target}", if native { "sm" } else { "compute" });
        let fixed = [&target, "--std=c++17", "--device-as-default-execution-space"];
        let options = CStrings::new(fixed.into_iter().chain(defines.iter().map(String::as_str)));
        let main = CStrings::new([kernel.source.text, kernel.source.name]);
        let texts = CStrings::new(kernel.headers.iter().map(|header| header.text));
        let names = CStrings::new(kernel.headers.iter().map(|header| header.name));

        let mut program = null_mut();
        call!(self, "nvrtcCreateProgram": Create, &mut program, main.pointers[0], main.pointers[1],
            texts.len(), texts.pointers.as_ptr(), names.pointers.as_ptr())?;
        let image = self.build(program, &options, native);
        call!(self, "nvrtcDestroyProgram": unsafe extern "C" fn(*mut Program) -> c_int, &mut program)?;
        image
    }

    fn build(&self, program: Program, options: &CStrings, native: bool) -> Result<Vec<u8>> {
        let compiled = call!(self, "nvrtcCompileProgram": unsafe extern "C" fn(Program, c_int, Strings) -> c_int,
            program, options.len(), options.pointers.as_ptr());
        if let Err(mut error) = compiled {
            if let Error::Device { detail, .. } = &mut error {
                let log = self.output(program, "nvrtcGetProgramLogSize", "nvrtcGetProgramLog")?;
                *detail = format!(
                    "with {:?}\n{}",
                    options.owned,
                    String::from_utf8_lossy(&log).trim_end_matches('\0')
                );
            }
            return Err(error);
        }
        match native {
            true => self.output(program, "nvrtcGetCUBINSize", "nvrtcGetCUBIN"),
            false => self.output(program, "nvrtcGetPTXSize", "nvrtcGetPTX"),
        }
    }

    fn output(&self, program: Program, size: &'static str, get: &'static str) -> Result<Vec<u8>> {
        let mut len = 0;
        call!(self, size: unsafe extern "C" fn(Program, *mut usize) -> c_int, program, &mut len)?;
        let mut bytes = vec![0; len];
        call!(self, get: unsafe extern "C" fn(Program, *mut u8) -> c_int, program, bytes.as_mut_ptr())?;
        Ok(bytes)
    }

    /// # Safety
    /// `F` is the function's type.
    #[track_caller]
    unsafe fn symbol<F: Copy>(&self, name: &'static str) -> Result<F> {
        // SAFETY: the caller vouches for the type, and the library outlives the call.
        match unsafe { self.library.get::<F>(name) } {
            Ok(symbol) => Ok(*symbol),
            Err(_) => {
                Err(Error::device(name, "symbol not found", "install NVRTC from CUDA 12 or later"))
            }
        }
    }

    #[track_caller]
    fn check(&self, call: &'static str, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the signature is nvrtc.h's, and the result is a static C string.
        let name = unsafe {
            CStr::from_ptr(self
                .symbol::<unsafe extern "C" fn(c_int) -> *const c_char>("nvrtcGetErrorString")?(
                status,
            ))
        };
        Err(Error::device(call, name.to_string_lossy(), "see NVRTC's manual"))
    }
}

/// The library files to try, those of the toolkit that cudarc was built for first.
fn candidates() -> Vec<OsString> {
    if let Some(path) = std::env::var_os("BATCHLIN_NVRTC") {
        return vec![path];
    }
    let versioned = |major| match cfg!(windows) {
        true => format!("nvrtc64_{major}0_0.dll").into(),
        false => format!("libnvrtc.so.{major}").into(),
    };
    let built_for = cudarc::driver::sys::CUDA_VERSION / 1000;
    vec![versioned(built_for), libloading::library_filename("nvrtc"), versioned(built_for - 1)]
}

/// An array of C strings.
struct CStrings {
    owned: Vec<CString>,
    pointers: Vec<*const c_char>,
}

impl CStrings {
    fn new<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let convert = |text| CString::new(text).expect("our sources and options hold no NUL");
        let owned: Vec<_> = texts.into_iter().map(convert).collect();
        Self { pointers: owned.iter().map(|text| text.as_ptr()).collect(), owned }
    }

    fn len(&self) -> c_int {
        self.owned.len() as c_int
    }
}

#[cfg(test)]
mod tests {
    use batchlin_kernels::Source;

    use super::*;

    #[test]
    fn a_missing_library_says_what_to_install() {
        let message = Nvrtc::load(&["libabsent.so".into()]).err().unwrap().to_string();
        assert!(message.contains("install NVRTC") && message.contains("libabsent.so"), "{message}");
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn nvrtc_failures_carry_status_call_place_and_log() {
        let source = Source { name: "broken.cu", text: "undeclared_thing x;" };
        let kernel = Kernel { entry: "broken", source, headers: &[] };
        let message = Nvrtc::get()
            .unwrap()
            .compile(&kernel, &[], &Limits::TESTED[0])
            .unwrap_err()
            .to_string();
        for part in
            ["nvrtcCompileProgram", "NVRTC_ERROR_COMPILATION", "nvrtc.rs:", "undeclared_thing"]
        {
            assert!(message.contains(part), "{message}");
        }
    }
}
