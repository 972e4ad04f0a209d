fn main() {
    // These folders are embedded, and Cargo would not otherwise notice a new file in them.
    println!("cargo::rerun-if-changed=providers.d");
    println!("cargo::rerun-if-changed=roles");
}
