//! Prints the CRDs, for `deploy/render.sh`.

fn main() {
    print!("{}", tailkeeper_api::crds_yaml());
}
