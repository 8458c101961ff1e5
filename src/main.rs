//! The `krm-splice` executable. The library's `cli` module implements its commands.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    krm_splice::main()
}
