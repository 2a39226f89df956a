//! Links `src/name_services.c` into the two programs, where glibc is linked statically.

fn main() {
    println!("cargo::rerun-if-changed=src/name_services.c");
    #[cfg(feature = "program")]
    {
        let target = |key| std::env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
        if target("OS") == "linux"
            && target("ENV") == "gnu"
            && target("FEATURE").split(',').any(|feature| feature == "crt-static")
        {
            // Nothing calls it, so the linker would leave it out.
            let mut build = cc::Build::new();
            build.file("src/name_services.c").link_lib_modifier("+whole-archive");
            build.compile("name_services");
        }
    }
}
