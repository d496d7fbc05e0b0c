name: tofu-migrate
description: Keep Terraform from creeping back, and check that OpenTofu lock files are complete
inputs:
  path:
    description: The estate's directory
    default: .
  target:
    description: The OpenTofu version. By default it comes from tofu-migrate.toml
    default: ''
  fail-on:
    description: Fail on findings of this severity or worse, error or warning
    default: error
  check-locks:
    description: Whether to run "lock --check" too, which needs the providers' registry or mirror
    default: 'true'
runs:
  using: composite
  steps:
    - name: Build tofu-migrate
      shell: bash
      working-directory: ${{ github.action_path }}
      run: test -f dist/cli/main.cjs || npm ci --include=dev
    - name: Scan
      shell: bash
      env:
        MAIN: ${{ github.action_path }}/dist/cli/main.cjs
        ESTATE: ${{ inputs.path }}
        TARGET: ${{ inputs.target }}
        FAIL_ON: ${{ inputs.fail-on }}
      run: node "$MAIN" scan "$ESTATE" --fail-on "$FAIL_ON" ${TARGET:+--target "$TARGET"}
    - name: Check the lock files
      if: inputs.check-locks == 'true'
      shell: bash
      env:
        MAIN: ${{ github.action_path }}/dist/cli/main.cjs
        ESTATE: ${{ inputs.path }}
        TARGET: ${{ inputs.target }}
      run: node "$MAIN" lock "$ESTATE" --check ${TARGET:+--target "$TARGET"}
