// A generated estate in the shape of public repositories that deploy from GitHub Actions: as much YAML and shell as HCL.
import { rmSync } from 'node:fs';
import { fillEstate, pathOf, times } from './estate.js';

const SCRIPTS = 10;

const SETUP = `name: Set up
description: Signs in to the cloud, and installs the tools
inputs:
  role:
    required: true
runs:
  using: composite
  steps:
    - uses: aws-actions/configure-aws-credentials@v4
      with:
        role-to-assume: \${{ inputs.role }}
        aws-region: eu-west-1
    - uses: hashicorp/setup-terraform@v3
      with:
        terraform_version: 1.5.7
        terraform_wrapper: false
`;

const script = (index) => `#!/usr/bin/env bash
set -euo pipefail

summary="\${RUNNER_TEMP:-/tmp}/summary-${index}.md"
for file in "$@"; do
  if [[ -s "$file" ]]; then
    added=$(grep -c 'will be created' "$file" || true)
    printf '| %s | %s |\\n' "$(basename "$file")" "$added" >> "$summary"
  else
    echo "No output in $file" >&2
  fi
done
cat "$summary" >> "$GITHUB_STEP_SUMMARY"
`;

const job = (index, verb, condition) => `  ${verb}:
    if: ${condition}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    defaults:
      run:
        working-directory: ${pathOf(index)}
    steps:
      - name: Check out
        uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - name: Set up
        uses: ./.github/actions/setup
        with:
          role: arn:aws:iam::\${{ secrets.ACCOUNT }}:role/${verb}
      - name: Run
        run: |
          terraform init -input=false
          terraform ${verb} -input=false -no-color | tee "$RUNNER_TEMP/${verb}.txt"
          echo "finished=$(date +%s)" >> "$GITHUB_OUTPUT"
      - name: Sum up
        run: $GITHUB_WORKSPACE/scripts/summary-${index % SCRIPTS}.sh "$RUNNER_TEMP/${verb}.txt"
      - name: Tell the team
        if: failure()
        uses: slackapi/slack-github-action@v2
        with:
          webhook: \${{ secrets.WEBHOOK }}
          payload: |
            text: "The ${verb} of service-${index} failed: \${{ github.server_url }}/\${{ github.repository }}"
`;

const workflow = (index) => `name: service-${index}
on:
  pull_request:
    paths: ["${pathOf(index)}/**", "modules/**"]
  push:
    branches: [main]
    paths: ["${pathOf(index)}/**", "modules/**"]
permissions:
  contents: read
  id-token: write
concurrency:
  group: service-${index}
jobs:
${job(index, 'plan', "github.event_name == 'pull_request'")}${job(index, 'apply', "github.event_name == 'push'")}`;

/** One workflow for each workspace, in place of Atlantis. */
export async function fillWorkflowEstate(sandbox, size) {
  await fillEstate(sandbox, size);
  rmSync(sandbox.path('atlantis.yaml'));
  sandbox.write({
    '.github/actions/setup/action.yml': SETUP,
    ...Object.fromEntries(times(SCRIPTS, (index) => [`scripts/summary-${index}.sh`, script(index)])),
    ...Object.fromEntries(times(size, (index) => [`.github/workflows/service-${index}.yml`, workflow(index)])),
  });
}
