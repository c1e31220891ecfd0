//! Any bytes as a step's folder: the manifest, a zero byte, and the state. What loads survives
//! saving.
#![no_main]

use infeed_device::Step;
use infeed_fuzz::files::Folder;

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], len: usize, max_len: usize, seed: u32| {
    infeed_fuzz::text::mutate(data, len, max_len, seed)
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let folder = Folder::create();
    let parts = input.splitn(2, |&byte| byte == 0);
    for (name, contents) in ["step.json", "state.safetensors"].into_iter().zip(parts) {
        folder.write(name, contents);
    }
    // Loading does not look inside the program: the plugin does.
    folder.write("step.mlir", b"module {\n}");
    folder.write("step.bin", b"");
    let Ok(step) = Step::load(folder.path()) else { return };
    step.save(folder.path()).unwrap();
    let again = Step::load(folder.path()).unwrap();
    assert_eq!(again.inputs(), step.inputs());
    let [before, after] = [&step, &again].map(|step| {
        let state = step.state().map(|(name, it)| (name, it.dtype(), it.shape(), it.as_bytes()));
        state.collect::<Vec<_>>()
    });
    assert_eq!(before, after);
});
