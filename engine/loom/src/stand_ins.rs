//! Empty versions of the types that the files under test only carry around.

pub type Result<T, E = Error> = std::result::Result<T, E>;
pub type BadRecord = ();
pub type Plan = ();
pub type SampleInfo = ();
pub type Size = ();
pub type Decoder = Scratch;

#[derive(Clone, Debug)]
pub struct Error(pub String);

impl Error {
    pub fn spec(message: String) -> Self {
        Self(message)
    }
}

#[derive(Default)]
pub struct Scratch;

impl Scratch {
    pub fn new() -> Self {
        Self
    }

    pub fn held_bytes(&self) -> usize {
        0
    }
}

pub mod sizing {
    #[derive(Clone, Copy)]
    pub struct Sizing {
        pub depth: usize,
        pub range_bytes: usize,
        pub record_bytes: usize,
    }
}

pub mod stack {
    pub type Stack = crate::Scratch;
}

pub mod stats {
    pub struct Stopwatch;

    impl Stopwatch {
        pub fn start() -> Self {
            Self
        }

        pub fn skip(&mut self) {}
    }
}

pub mod text {
    pub fn bytes(count: usize) -> usize {
        count
    }
}
