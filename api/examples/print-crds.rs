//! Prints the CustomResourceDefinitions of `tailscale.com`, or with the argument `own` those of `tailkeeper.dev`.

fn main() {
    let is_own = std::env::args().nth(1).is_some_and(|argument| argument == "own");
    print!("{}", if is_own { tailkeeper_api::own_crds_yaml() } else { tailkeeper_api::crds_yaml() });
}
