/// Reviews and passes make many small, brief allocations, on which the C library's allocator spends a tenth of the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    tailkeeper::cli::main()
}
