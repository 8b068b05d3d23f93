fn main() -> std::process::ExitCode {
    cmmc::main()
}
