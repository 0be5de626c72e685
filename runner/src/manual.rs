//! Compiles and runs the code in the README and the manual, as doctests.

macro_rules! pages {
    ($($name:ident $path:literal)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!(concat!("../../", $path))]
        mod $name {}
    )*};
}

pages! {
    readme "README.md"
    guide "docs/guide.md"
    operations "docs/operations.md"
    streams_and_memory "docs/streams-and-memory.md"
    transfers "docs/transfers.md"
    writing_a_backend "docs/writing-a-backend.md"
    architecture "docs/architecture.md"
    performance "docs/performance.md"
    testing "docs/testing.md"
}
