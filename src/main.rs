use std::process::ExitCode;

// With the `override` feature this also serves librdkafka, which allocates for every message.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    deltasift::commands::main()
}
