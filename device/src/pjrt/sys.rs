//! The structs of `pjrt_c_api.h` (version 0.115) that infeed passes, under the header's field names.
//!
//! A plugin is a table of functions, each taking one struct that starts with its own size. It takes
//! a struct that is larger than its own, but a smaller one only for some weeks after a field was
//! added, so these must keep up with the newest header. Fields after a `+` came after version 0.81.

use std::ffi::{c_int, c_void};

/// A pointer to one of PJRT's opaque objects.
pub(super) type Handle = *mut c_void;

/// The argument struct of the function at `SLOT` in a plugin's table.
pub(super) trait Call {
    const NAME: &str;
    const SLOT: usize;
}

/// The start of `PJRT_Api`. The table of functions follows.
#[repr(C)]
pub(super) struct Api {
    pub struct_size: usize,
    pub extension_start: Handle,
    pub version: ApiVersion,
}

macro_rules! declare {
    (structs { $($plain:ident = $c_plain:literal $plain_fields:tt $(+ $plain_later:tt)?;)* }
     calls { $($call:ident = $c_call:literal at $slot:literal $fields:tt $(+ $later:tt)?;)* }) => {
        $(declare!(@struct $plain $plain_fields $($plain_later)?);)*
        $(declare!(@struct $call $fields $($later)?);
        impl Call for $call {
            const NAME: &str = $c_call;
            const SLOT: usize = $slot;
        })*

        /// C conditions that hold if these definitions match the header, each with whether it
        /// holds only from version 0.115 on.
        #[cfg(test)]
        fn layout_claims() -> Vec<(String, bool)> {
            let mut claims = Vec::new();
            $(declare!(@claims claims, $plain, $c_plain, $plain_fields $($plain_later)?);)*
            $(declare!(@claims claims, $call, concat!($c_call, "_Args"), $fields $($later)?);
            let offset = size_of::<Api>() + $slot * size_of::<Handle>();
            claims.push((format!("offsetof(PJRT_Api, {}) == {offset}", $c_call), false));)*
            claims
        }
    };
    (@struct $name:ident $({ $($field:ident: $type:ty),* })*) => {
        #[repr(C)]
        pub(super) struct $name {
            pub struct_size: usize,
            pub extension_start: Handle,
            $($(pub $field: $type,)*)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self {
                    struct_size: size_of::<Self>(),
                    extension_start: Handle::default(),
                    $($($field: Default::default(),)*)*
                }
            }
        }
    };
    (@claims $claims:ident, $name:ident, $c:expr, $fields:tt $($later:tt)?) => {
        $claims.push((format!("sizeof({}) <= {}", $c, size_of::<$name>()), false));
        $claims.push((format!("sizeof({}) == {}", $c, size_of::<$name>()), true));
        declare!(@fields $claims, $name, $c, false, $fields);
        $(declare!(@fields $claims, $name, $c, true, $later);)?
    };
    (@fields $claims:ident, $name:ident, $c:expr, $late:literal, { $($field:ident: $type:ty),* }) => {
        $(let (c, field) = ($c, stringify!($field).trim_start_matches("r#"));
        let (offset, size) = (std::mem::offset_of!($name, $field), size_of::<$type>());
        $claims.push((format!("offsetof({c}, {field}) == {offset}"), $late));
        $claims.push((format!("sizeof((({c}*)0)->{field}) == {size}"), $late));)*
    };
}

type Deleter = Option<unsafe extern "C" fn(Handle)>;
type ReadyCallback = Option<unsafe extern "C" fn(Handle, Handle)>;

declare! {
    structs {
        ApiVersion = "PJRT_Api_Version" { major_version: c_int, minor_version: c_int };
        // `int64_value` stands for a union of everything that fits in eight bytes.
        NamedValue = "PJRT_NamedValue" {
            name: *const u8, name_size: usize, r#type: c_int, int64_value: i64, value_size: usize
        };
        Program = "PJRT_Program" {
            code: *mut u8, code_size: usize, format: *const u8, format_size: usize
        };
        TiledLayout = "PJRT_Buffer_MemoryLayout_Tiled" {
            minor_to_major: *const i64, minor_to_major_size: usize, tile_dims: *const i64,
            tile_dim_sizes: *const usize, num_tiles: usize
        };
        MemoryLayout = "PJRT_Buffer_MemoryLayout" { tiled: TiledLayout, r#type: c_int };
        ExecuteOptions = "PJRT_ExecuteOptions" {
            send_callbacks: Handle, recv_callbacks: Handle, num_send_ops: usize,
            num_recv_ops: usize, launch_id: c_int, non_donatable_input_indices: *const i64,
            num_non_donatable_input_indices: usize, context: Handle, call_location: *const u8,
            num_tasks: usize, task_ids: *mut c_int, incarnation_ids: *mut i64
        } + {
            multi_slice_config: Handle, use_major_to_minor_data_layout_for_callbacks: bool,
            hlo_output_callbacks: Handle, num_hlo_output_callbacks: usize
        };
    }
    calls {
        ErrorDestroy = "PJRT_Error_Destroy" at 0 { error: Handle };
        ErrorMessage = "PJRT_Error_Message" at 1 {
            error: Handle, message: *const u8, message_size: usize
        };
        PluginInitialize = "PJRT_Plugin_Initialize" at 3 {};
        EventDestroy = "PJRT_Event_Destroy" at 5 { event: Handle };
        EventOnReady = "PJRT_Event_OnReady" at 9 {
            event: Handle, callback: ReadyCallback, user_arg: Handle
        };
        ClientCreate = "PJRT_Client_Create" at 10 {
            create_options: *const NamedValue, num_options: usize, kv_get_callback: Handle,
            kv_get_user_arg: Handle, kv_put_callback: Handle, kv_put_user_arg: Handle,
            client: Handle, kv_try_get_callback: Handle, kv_try_get_user_arg: Handle
        };
        ClientDestroy = "PJRT_Client_Destroy" at 11 { client: Handle };
        ClientPlatformName = "PJRT_Client_PlatformName" at 12 {
            client: Handle, platform_name: *const u8, platform_name_size: usize
        };
        ClientAddressableDevices = "PJRT_Client_AddressableDevices" at 16 {
            client: Handle, addressable_devices: *const Handle, num_addressable_devices: usize
        };
        ClientCompile = "PJRT_Client_Compile" at 20 {
            client: Handle, program: *const Program, compile_options: *const u8,
            compile_options_size: usize, executable: Handle
        };
        BufferFromHostBuffer = "PJRT_Client_BufferFromHostBuffer" at 22 {
            client: Handle, data: *const u8, r#type: c_int, dims: *const i64, num_dims: usize,
            byte_strides: *const i64, num_byte_strides: usize, host_buffer_semantics: c_int,
            device: Handle, memory: Handle, device_layout: Handle, done_with_host_buffer: Handle,
            buffer: Handle
        };
        DmaMap = "PJRT_Client_DmaMap" at 110 { client: Handle, data: *mut u8, size: usize };
        DmaUnmap = "PJRT_Client_DmaUnmap" at 111 { client: Handle, data: *mut u8 };
        DeviceGetDescription = "PJRT_Device_GetDescription" at 29 {
            device: Handle, device_description: Handle
        };
        DeviceMemory = "PJRT_Device_MemoryStats" at 34 {
            device: Handle, bytes_in_use: i64, peak_bytes_in_use: i64,
            peak_bytes_in_use_is_set: bool, num_allocs: i64, num_allocs_is_set: bool,
            largest_alloc_size: i64, largest_alloc_size_is_set: bool, bytes_limit: i64,
            bytes_limit_is_set: bool, bytes_reserved: i64, bytes_reserved_is_set: bool,
            peak_bytes_reserved: i64, peak_bytes_reserved_is_set: bool,
            bytes_reservable_limit: i64, bytes_reservable_limit_is_set: bool,
            largest_free_block_bytes: i64, largest_free_block_bytes_is_set: bool, pool_bytes: i64,
            pool_bytes_is_set: bool, peak_pool_bytes: i64, peak_pool_bytes_is_set: bool
        } + { peak_allocated_bytes: i64, peak_allocated_bytes_is_set: bool };
        DescriptionKind = "PJRT_DeviceDescription_Kind" at 26 {
            device_description: Handle, device_kind: *const u8, device_kind_size: usize
        };
        ExecutableDestroy = "PJRT_Executable_Destroy" at 40 { executable: Handle };
        ExecutableNumOutputs = "PJRT_Executable_NumOutputs" at 44 {
            executable: Handle, num_outputs: usize
        };
        ExecutableCost = "PJRT_Executable_GetCostAnalysis" at 46 {
            executable: Handle, num_properties: usize, properties: *const NamedValue
        };
        ExecutableMemory = "PJRT_Executable_GetCompiledMemoryStats" at 96 {
            executable: Handle, generated_code_size_in_bytes: i64, argument_size_in_bytes: i64,
            output_size_in_bytes: i64, alias_size_in_bytes: i64, temp_size_in_bytes: i64,
            host_generated_code_size_in_bytes: i64, host_argument_size_in_bytes: i64,
            host_output_size_in_bytes: i64, host_alias_size_in_bytes: i64,
            host_temp_size_in_bytes: i64, peak_memory_in_bytes: i64
        } + {
            total_size_in_bytes: i64, total_allocation_bytes: i64, indefinite_allocations: i64,
            peak_unpadded_heap_bytes: i64
        };
        ExecutableProgram = "PJRT_Executable_OptimizedProgram" at 48 {
            executable: Handle, program: *mut Program
        };
        ExecutableSerialize = "PJRT_Executable_Serialize" at 49 {
            executable: Handle, serialized_bytes: *const u8, serialized_bytes_size: usize,
            serialized_executable: Handle, serialized_executable_deleter: Deleter
        };
        ExecutableDeserialize = "PJRT_Executable_DeserializeAndLoad" at 56 {
            client: Handle, serialized_executable: *const u8, serialized_executable_size: usize,
            loaded_executable: Handle, overridden_serialized_compile_options: *const u8,
            overridden_serialized_compile_options_size: usize
        } + { load_options: Handle };
        LoadedDestroy = "PJRT_LoadedExecutable_Destroy" at 50 { executable: Handle };
        LoadedGetExecutable = "PJRT_LoadedExecutable_GetExecutable" at 51 {
            loaded_executable: Handle, executable: Handle
        };
        LoadedDevices = "PJRT_LoadedExecutable_AddressableDevices" at 52 {
            executable: Handle, addressable_devices: *const Handle, num_addressable_devices: usize
        };
        Execute = "PJRT_LoadedExecutable_Execute" at 55 {
            executable: Handle, options: *mut ExecuteOptions, argument_lists: *const *const Handle,
            num_devices: usize, num_args: usize, output_lists: *const *mut Handle,
            device_complete_events: *mut Handle, execute_device: Handle
        };
        BufferDestroy = "PJRT_Buffer_Destroy" at 58 { buffer: Handle };
        BufferToHost = "PJRT_Buffer_ToHostBuffer" at 70 {
            src: Handle, host_layout: *mut MemoryLayout, dst: *mut u8, dst_size: usize, event: Handle
        };
        BufferReadyEvent = "PJRT_Buffer_ReadyEvent" at 72 { buffer: Handle, event: Handle };
        TopologyCreate = "PJRT_TopologyDescription_Create" at 82 {
            topology_name: *const u8, topology_name_size: usize, create_options: *const NamedValue,
            num_options: usize, topology: Handle
        };
        TopologyDestroy = "PJRT_TopologyDescription_Destroy" at 83 { topology: Handle };
        TopologyDevices = "PJRT_TopologyDescription_GetDeviceDescriptions" at 86 {
            topology: Handle, descriptions: *const Handle, num_descriptions: usize
        };
        Compile = "PJRT_Compile" at 89 {
            topology: Handle, program: *const Program, compile_options: *const u8,
            compile_options_size: usize, client: Handle, executable: Handle
        };
    }
}

macro_rules! constants {
    ($($name:ident = $c:literal $value:literal,)*) => {
        $(pub(super) const $name: c_int = $value;)*

        #[cfg(test)]
        fn constant_claims() -> Vec<(String, bool)> {
            vec![$((format!("{} == {}", $c, $value), false)),*]
        }
    };
}

constants! {
    VALUE_INT64 = "PJRT_NamedValue_kInt64" 1,
    VALUE_FLOAT = "PJRT_NamedValue_kFloat" 3,
    VALUE_BOOL = "PJRT_NamedValue_kBool" 4,
    UNTIL_TRANSFERRED = "PJRT_HostBufferSemantics_kImmutableUntilTransferCompletes" 1,
    ZERO_COPY = "PJRT_HostBufferSemantics_kImmutableZeroCopy" 2,
    LAYOUT_TILED = "PJRT_Buffer_MemoryLayout_Type_Tiled" 0,
    PRED = "PJRT_Buffer_Type_PRED" 1,
    S8 = "PJRT_Buffer_Type_S8" 2,
    S16 = "PJRT_Buffer_Type_S16" 3,
    S32 = "PJRT_Buffer_Type_S32" 4,
    S64 = "PJRT_Buffer_Type_S64" 5,
    U8 = "PJRT_Buffer_Type_U8" 6,
    U16 = "PJRT_Buffer_Type_U16" 7,
    U32 = "PJRT_Buffer_Type_U32" 8,
    U64 = "PJRT_Buffer_Type_U64" 9,
    F16 = "PJRT_Buffer_Type_F16" 10,
    F32 = "PJRT_Buffer_Type_F32" 11,
    F64 = "PJRT_Buffer_Type_F64" 12,
    BF16 = "PJRT_Buffer_Type_BF16" 13,
}

/// C source that compiles only against a header that these definitions match.
///
/// `python/tests/interop/test_pjrt_header.py` builds this file alone, so it uses no other module.
#[cfg(test)]
pub(super) fn header_probe() -> String {
    let assertion = |(claim, is_late): (String, bool)| {
        let since = if is_late { 115 } else { 0 };
        format!("#if PJRT_API_MINOR >= {since}\n_Static_assert({claim}, \"{claim}\");\n#endif\n")
    };
    let claims = layout_claims().into_iter().chain(constant_claims());
    format!("#include <pjrt_c_api.h>\n{}", claims.map(assertion).collect::<String>())
}
