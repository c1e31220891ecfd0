//! NVIDIA's management library, which comes with the driver.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::mem::ManuallyDrop;

use libloading::Library;

type Gpu = *mut c_void;
/// Both libraries return 0 for success.
type Status = c_int;

/// `nvmlUtilization_t`, in percent.
#[repr(C)]
#[derive(Default)]
struct Utilization {
    gpu: c_uint,
    memory: c_uint,
}

pub(super) struct Gpus {
    handles: Vec<Gpu>,
    utilization: unsafe extern "C" fn(Gpu, *mut Utilization) -> Status,
}

impl Gpus {
    /// NVML numbers GPUs in an order of its own and ignores `CUDA_VISIBLE_DEVICES`, so each is
    /// found by its place on the PCI bus. The caller has been using CUDA, so that is initialised.
    pub(super) fn open(ordinals: &[usize]) -> Option<Self> {
        let succeeded = |status: Status| (status == 0).then_some(());
        // SAFETY: these are the driver's libraries, which are never unloaded here. The signatures
        // are those of cuda.h and nvml.h, and every pointer is to a local of the stated size.
        unsafe {
            let cuda = ManuallyDrop::new(Library::new("libcuda.so.1").ok()?);
            let nvml = ManuallyDrop::new(Library::new("libnvidia-ml.so.1").ok()?);
            let device_at: unsafe extern "C" fn(*mut c_int, c_int) -> Status =
                *cuda.get(b"cuDeviceGet").ok()?;
            let bus_id_of: unsafe extern "C" fn(*mut c_char, c_int, c_int) -> Status =
                *cuda.get(b"cuDeviceGetPCIBusId").ok()?;
            let initialise: unsafe extern "C" fn() -> Status = *nvml.get(b"nvmlInit_v2").ok()?;
            let handle_at: unsafe extern "C" fn(*const c_char, *mut Gpu) -> Status =
                *nvml.get(b"nvmlDeviceGetHandleByPciBusId_v2").ok()?;
            succeeded(initialise())?;
            let handle = |&ordinal: &usize| {
                let (mut device, mut bus_id, mut gpu) = (0, [0; 32], Gpu::default());
                succeeded(device_at(&raw mut device, ordinal.try_into().ok()?))?;
                succeeded(bus_id_of(bus_id.as_mut_ptr(), bus_id.len() as c_int - 1, device))?;
                succeeded(handle_at(bus_id.as_ptr(), &raw mut gpu)).map(|()| gpu)
            };
            Some(Self {
                handles: ordinals.iter().map(handle).collect::<Option<_>>()?,
                utilization: *nvml.get(b"nvmlDeviceGetUtilizationRates").ok()?,
            })
        }
    }

    /// The share of the driver's last sampling period in which a kernel ran, as a mean over GPUs.
    pub(super) fn busy_fraction(&self) -> Option<f64> {
        let percent = |&gpu: &Gpu| {
            let mut rates = Utilization::default();
            // SAFETY: NVML gave the handle, and is never shut down here.
            (unsafe { (self.utilization)(gpu, &raw mut rates) } == 0)
                .then_some(f64::from(rates.gpu))
        };
        let total: f64 = self.handles.iter().map(percent).sum::<Option<_>>()?;
        Some(total / 100.0 / self.handles.len() as f64)
    }
}
