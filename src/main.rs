fn main() -> std::process::ExitCode {
    k8s_template::main()
}
