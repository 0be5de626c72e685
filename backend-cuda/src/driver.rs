//! Loading the driver, and turning its codes into errors.

use std::sync::LazyLock;

use backend_api::{Error, Result};
use cudarc::driver::DriverError;
use cudarc::driver::sys::{self, CUresult};

const LIBRARY: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
/// CUDA 12.0, as the driver numbers it. cudarc's bindings for CUDA 13 time events with a call of 12.8.
const OLDEST_VERSION: i32 = if sys::CUDA_VERSION < 13_000 { 12_000 } else { 12_080 };

/// Calls a function of the driver, and gives a [`Result`] that names it.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::driver::check(stringify!($function), cudarc::driver::sys::$function($($argument),*))
    };
}

/// As [`call!`], for a function whose first parameter receives the result.
macro_rules! fetch {
    ($function:ident(_ $(, $argument:expr)* $(,)?)) => {{
        let mut value = std::mem::MaybeUninit::uninit();
        $crate::driver::call!($function(value.as_mut_ptr() $(, $argument)*)).map(|()| value.assume_init())
    }};
}
pub(crate) use {call, fetch};

#[inline]
pub(crate) fn check(call: &'static str, code: CUresult) -> Result<()> {
    code.result().map_err(|error| describe(call, error))
}

/// The answer of a `call` that polls.
pub(crate) fn has_ended(call: &'static str, code: CUresult) -> Result<bool> {
    if code == CUresult::CUDA_ERROR_NOT_READY {
        Ok(false)
    } else {
        check(call, code).map(|()| true)
    }
}

#[cold]
pub(crate) fn describe(call: &'static str, error: DriverError) -> Error {
    let message =
        error.error_string().map_or("unknown error".into(), |text| text.to_string_lossy());
    Error::Backend { call, code: error.0 as i64, message: message.into() }
}

/// Turns the driver's error `code` into `None`.
pub(crate) fn unless<T>(code: CUresult, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Backend { code: found, .. }) if found == code as i64 => Ok(None),
        result => result.map(Some),
    }
}

/// Starts the driver, and returns how many devices it shows. cudarc panics where there is no
/// driver, so nothing calls it before this has succeeded.
pub(crate) fn device_count() -> Result<usize> {
    static COUNT: LazyLock<Result<usize>> = LazyLock::new(|| {
        let no_driver = |reason: String| Error::NoDriver { reason };
        // SAFETY: the driver's library has no preconditions for being loaded.
        let _loaded = unsafe { libloading::Library::new(LIBRARY) }
            .map_err(|_| no_driver(format!("the NVIDIA driver's {LIBRARY} cannot be loaded")))?;
        // SAFETY: the library is there, and these calls have no other precondition.
        unsafe {
            let started = unless(CUresult::CUDA_ERROR_NO_DEVICE, call!(cuInit(0)));
            if started.map_err(|error| no_driver(error.to_string()))?.is_none() {
                return Ok(0);
            }
            match fetch!(cuDriverGetVersion(_))? {
                OLDEST_VERSION.. => Ok(fetch!(cuDeviceGetCount(_))? as usize),
                old => {
                    let [old, needed] =
                        [old, OLDEST_VERSION].map(|n| format!("{}.{}", n / 1000, n % 1000 / 10));
                    Err(no_driver(format!("it is for CUDA {old}, not {needed} or newer")))
                }
            }
        }
    });
    COUNT.clone()
}

/// A property of a device that [`device_count`] has counted.
pub(crate) fn attribute(device: sys::CUdevice, which: sys::CUdevice_attribute) -> Result<u32> {
    // SAFETY: the driver is started, and checks the device.
    unsafe { fetch!(cuDeviceGetAttribute(_, which, device)).map(|value| value as u32) }
}

/// One of the driver's handles, which any thread may use.
pub(crate) struct Handle<T>(pub *mut T);

// SAFETY: the driver's API is thread-safe, and a handle is never dereferenced here.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Handle<T> {}
