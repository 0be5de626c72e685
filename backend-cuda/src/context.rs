//! A driver context, and the kernels that have been loaded into it.

use std::sync::{Arc, OnceLock, Weak};

use backend_api::Result;
use cudarc::driver::CudaContext;
use cudarc::driver::sys::{self, CUdevice_attribute};
use kernels::{MODULE_COUNT, Module};
use parking_lot::Mutex;

use crate::driver::{Handle, attribute, call, fetch};

/// CUDA 12.3, the first whose graphs can hold an overlapping launch.
const OVERLAPPING_DRIVER: i32 = 12_030;

pub(crate) struct Context {
    pub raw: Handle<sys::CUctx_st>,
    pub card: sys::CUdevice,
    pub multiprocessors: usize,
    /// Whether a kernel is launched while the one before it on its stream still runs.
    pub overlaps_launches: bool,
    functions: [OnceLock<Handle<sys::CUfunc_st>>; MODULE_COUNT],
    modules: Mutex<Vec<Handle<sys::CUmod_st>>>,
    /// Keeps an adopted context alive. Without it, this holds the card's primary context.
    adopted: Option<Arc<CudaContext>>,
}

/// Keeps a context current on this thread, and then brings back the one that was.
pub(crate) struct Current {
    pushed: bool,
    _this_thread: std::marker::PhantomData<*const ()>,
}

impl Context {
    /// The card's primary context. Devices on one card share it, and so load each kernel once.
    pub(crate) fn primary(ordinal: usize) -> Result<Arc<Self>> {
        static OPEN: Mutex<Vec<Weak<Context>>> = Mutex::new(Vec::new());
        // SAFETY: the driver is started, and checks the ordinal.
        let card = unsafe { fetch!(cuDeviceGet(_, ordinal as i32))? };
        let mut open = OPEN.lock();
        if let Some(context) =
            open.iter().filter_map(Weak::upgrade).find(|context| context.card == card)
        {
            return Ok(context);
        }
        // SAFETY: `drop` releases it.
        let context =
            Self::new(card, None, || unsafe { fetch!(cuDevicePrimaryCtxRetain(_, card)) })?;
        open.retain(|context| context.strong_count() > 0);
        open.push(Arc::downgrade(&context));
        Ok(context)
    }

    pub(crate) fn adopt(context: &Arc<CudaContext>) -> Result<Arc<Self>> {
        Self::new(context.cu_device(), Some(Arc::clone(context)), || Ok(context.cu_ctx()))
    }

    fn new(
        card: sys::CUdevice,
        adopted: Option<Arc<CudaContext>>,
        raw: impl FnOnce() -> Result<sys::CUcontext>,
    ) -> Result<Arc<Self>> {
        let multiprocessors =
            attribute(card, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        let major =
            attribute(card, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        // SAFETY: the call has no precondition.
        let driver = unsafe { fetch!(cuDriverGetVersion(_))? };
        Ok(Arc::new(Self {
            raw: Handle(raw()?),
            card,
            multiprocessors: multiprocessors as usize,
            overlaps_launches: major >= 9 && driver >= OVERLAPPING_DRIVER,
            functions: [const { OnceLock::new() }; MODULE_COUNT],
            modules: Mutex::default(),
            adopted,
        }))
    }

    /// Makes the context current. Another library's choice of context is kept for it.
    #[inline]
    pub(crate) fn enter(&self) -> Result<Current> {
        // SAFETY: the context lives as long as `self`.
        let pushed = unsafe {
            match fetch!(cuCtxGetCurrent(_))? {
                current if current == self.raw.0 => false,
                // A thread with none keeps a primary context, as it would under the CUDA runtime.
                none if none.is_null() && self.adopted.is_none() => {
                    call!(cuCtxSetCurrent(self.raw.0)).map(|()| false)?
                }
                _ => call!(cuCtxPushCurrent_v2(self.raw.0)).map(|()| true)?,
            }
        };
        Ok(Current { pushed, _this_thread: std::marker::PhantomData })
    }

    /// Runs `release` in this context, for a `drop`. It can only fail once the context is broken or
    /// the process is ending, and then the resource is gone anyway.
    pub(crate) fn release(&self, release: impl FnOnce() -> Result<()>) {
        let _ = self.enter().and_then(|_current| release());
    }

    /// The module's kernel, which the driver compiles on first use.
    #[inline]
    pub(crate) fn function(&self, module: &Module, _: &Current) -> Result<sys::CUfunction> {
        let function = &self.functions[module.id];
        if let Some(function) = function.get() {
            return Ok(function.0);
        }
        let mut modules = self.modules.lock();
        if let Some(function) = function.get() {
            return Ok(function.0);
        }
        let _span = tracing::debug_span!("load_kernel", name = ?module.name).entered();
        let ptx = module.ptx(self.overlaps_launches);
        // SAFETY: the context is current, and the PTX and the name end with a 0 byte.
        let found = unsafe {
            let loaded = fetch!(cuModuleLoadData(_, ptx.as_ptr().cast()))?;
            modules.push(Handle(loaded));
            fetch!(cuModuleGetFunction(_, loaded, module.name.as_ptr()))?
        };
        Ok(function.get_or_init(|| Handle(found)).0)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let modules = std::mem::take(self.modules.get_mut());
        // SAFETY: every stream held this context and waited for its work, so no kernel is running.
        self.release(|| unsafe {
            modules.iter().try_for_each(|module| call!(cuModuleUnload(module.0)))
        });
        if self.adopted.is_none() {
            // SAFETY: this balances the retain in `primary`.
            let _ = unsafe { call!(cuDevicePrimaryCtxRelease_v2(self.card)) };
        }
    }
}

impl Drop for Current {
    #[inline]
    fn drop(&mut self) {
        if self.pushed {
            // SAFETY: `enter` pushed a context on this thread.
            let _ = unsafe { fetch!(cuCtxPopCurrent_v2(_)) };
        }
    }
}
