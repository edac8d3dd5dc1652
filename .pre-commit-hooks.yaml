# Both check the whole repository, so that references to unchanged files resolve.
- id: tailkeeper
  name: tailkeeper check
  description: Builds tailkeeper, and checks the manifests that use Tailscale.
  language: rust
  entry: tailkeeper check
  args: [.]
  files: \.(ya?ml|json)$
  pass_filenames: false
- id: tailkeeper-installed
  name: tailkeeper check
  description: The same, with the tailkeeper that is on PATH.
  language: system
  entry: tailkeeper check
  args: [.]
  files: \.(ya?ml|json)$
  pass_filenames: false
