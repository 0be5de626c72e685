//! NVIDIA's run-time compiler, loaded from a folder of our choice.

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};

use anyhow::{Result, ensure};
use libloading::Library;

type Program = *mut c_void;
type Strings = *const *const c_char;

pub(crate) struct Nvrtc {
    library: Library,
    /// NVRTC opens this by name, which finds it only if it is already loaded.
    _builtins: Library,
}

impl Nvrtc {
    pub(crate) fn load(folder: &Path) -> Result<Self> {
        // SAFETY: these are NVIDIA's libraries, whose initialisers have no preconditions.
        let load = |name| unsafe { Library::new(folder.join(name)) };
        Ok(Self { _builtins: load("libnvrtc-builtins.so.12.0")?, library: load("libnvrtc.so.12")? })
    }

    /// Compiles `source` to PTX. A warning is an error.
    pub(crate) fn compile(&self, name: &str, source: &str, options: &[String]) -> Result<String> {
        type Create = unsafe extern "C" fn(
            *mut Program,
            *const c_char,
            *const c_char,
            c_int,
            Strings,
            Strings,
        ) -> c_int;
        type Compile = unsafe extern "C" fn(Program, c_int, Strings) -> c_int;
        type Destroy = unsafe extern "C" fn(*mut Program) -> c_int;
        let (c_name, source) = (CString::new(name)?, CString::new(source)?);
        let c_options =
            options.iter().map(|option| CString::new(&**option)).collect::<Result<Vec<_>, _>>()?;
        let pointers: Vec<_> = c_options.iter().map(|option| option.as_ptr()).collect();
        let mut program = null_mut();
        // SAFETY: the signatures are those of nvrtc.h, and every string outlives the program.
        unsafe {
            let create = self.library.get::<Create>("nvrtcCreateProgram")?;
            let created = create(&mut program, source.as_ptr(), c_name.as_ptr(), 0, null(), null());
            ensure!(created == 0, "nvrtcCreateProgram failed with code {created}");
            let status = self.library.get::<Compile>("nvrtcCompileProgram")?(
                program,
                pointers.len() as c_int,
                pointers.as_ptr(),
            );
            let (log, ptx) =
                (self.text(program, "nvrtcGetProgramLog")?, self.text(program, "nvrtcGetPTX")?);
            self.library.get::<Destroy>("nvrtcDestroyProgram")?(&mut program);
            ensure!(status == 0 && log.is_empty(), "{name} with {options:?}:\n{log}");
            Ok(ptx)
        }
    }

    /// # Safety
    ///
    /// `getter` is one of NVRTC's that has a twin for the size.
    unsafe fn text(&self, program: Program, getter: &str) -> Result<String> {
        type Size = unsafe extern "C" fn(Program, *mut usize) -> c_int;
        type Get = unsafe extern "C" fn(Program, *mut u8) -> c_int;
        let mut size = 0;
        // SAFETY: the caller's promise, and the buffer has the size that NVRTC gave.
        let bytes = unsafe {
            self.library.get::<Size>(&*format!("{getter}Size"))?(program, &mut size);
            let mut bytes = vec![0; size.max(1)];
            self.library.get::<Get>(getter)?(program, bytes.as_mut_ptr());
            bytes
        };
        Ok(String::from_utf8(bytes)?.trim_end_matches('\0').into())
    }
}
