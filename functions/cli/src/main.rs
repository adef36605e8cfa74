fn main() -> std::process::ExitCode {
    tidemark::main()
}
