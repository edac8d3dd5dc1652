fn main() -> std::process::ExitCode {
    tailkeeper::cli::main()
}
