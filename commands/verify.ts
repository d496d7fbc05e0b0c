import { Flags } from '@oclif/core';
import { openEstate } from '../src/app/open-estate.js';
import { checkEngines, compareDeployments, deploymentsToCompare } from '../src/app/verify/comparison.js';
import { openProofs } from '../src/app/verify/resume.js';
import { comparisonFor, verificationResult } from '../src/app/verify/verify-estate.js';
import { BaseCommand } from '../src/cli/base-command.js';
import { splitEngineArguments } from '../src/cli/command-line.js';
import { engineFlags, invocationOf, pathArgument, planFlags } from '../src/cli/flags.js';
import { outputFlags, printResult, styleFor, writeOutput } from '../src/cli/output.js';
import { listOf } from '../src/core/prose.js';
import { renderVerification, renderWriteCaveat } from '../src/report/deployments.js';
import { withProgress } from '../src/ui/progress.js';
import { canAsk, notice, withNoticeIfStopped } from '../src/ui/terminal.js';
import { askVarFiles } from '../src/ui/var-file-questions.js';

export default class Verify extends BaseCommand {
  static override summary = 'Check that OpenTofu plans the same changes as Terraform, for every state';
  static override description =
    'Terraform plans the files from before the migration, and OpenTofu those from after it. For a workspace that is not migrated yet, OpenTofu plans the files that "migrate" would write. Both run in a temporary copy, and no state or project file is changed. So it proves reading and planning only; "doctor --write-probe" tests writing. Arguments after -- are passed to "plan".';
  static override usage = 'verify [PATH] [FLAGS] [-- PLAN_ARGUMENTS]';
  static override examples = [
    '<%= config.bin %> verify',
    '<%= config.bin %> verify --base origin/main --include envs/prod',
    '<%= config.bin %> verify --resume',
    '<%= config.bin %> verify --tofu-only',
    '<%= config.bin %> verify -- -var-file=secrets.tfvars -exclude=module.slow',
  ];
  static override args = pathArgument;
  static override flags = {
    base: Flags.string({ summary: 'Take the old files from this commit, not from the journal', helpValue: 'GIT_REF' }),
    'tofu-only': Flags.boolean({ summary: 'Verify without Terraform: check only that OpenTofu plans no change' }),
    resume: Flags.boolean({
      summary: 'Keep what is already proved for the same files, states, environment and engines',
    }),
    ...planFlags,
    ...engineFlags,
    ...outputFlags,
  };

  async run(): Promise<void> {
    const { own, engineArguments } = splitEngineArguments(this.argv);
    const { args, flags } = await this.parse(Verify, own);
    const opened = await openEstate(invocationOf(args.path, flags));
    const options = { base: flags.base, tofuOnly: flags['tofu-only'], engineArguments };
    const { target } = opened.settings;
    const tofu = (await checkEngines(opened, options)) ?? target;
    if (tofu !== target) notice(`The target is OpenTofu ${target}, but these results will be those of ${tofu}.`);

    const { comparison, listed } = await withProgress('Finding the deployments', async (progress) => {
      const chosen = await comparisonFor(opened, options, progress);
      const found = { ...chosen, proofs: openProofs(opened, chosen, flags.resume) };
      return { comparison: found, listed: await deploymentsToCompare(opened, found, progress) };
    });
    const deployments = canAsk() && !flags.yes ? await askVarFiles(listed) : listed;
    const results = await withNoticeIfStopped(
      () => comparison.proofs && 'Repeat the command with --resume to keep what is proved so far.',
      () =>
        withProgress('Comparing plans', (progress) => compareDeployments(opened, comparison, deployments, progress)),
    );
    const result = verificationResult(opened, comparison, results);
    if (flags.json || flags.out !== undefined || (flags.format ?? 'text') !== 'text') {
      await printResult(result, flags, undefined, opened.snapshot.root);
    } else {
      const rehearsed = [...comparison.rehearsed].filter((path) => !comparison.blocked.has(path));
      if (rehearsed.length > 0)
        notice(`Rehearsed with the planned files, since nothing was written yet: ${listOf(rehearsed)}.`);
      const style = styleFor(flags);
      writeOutput(renderVerification(results, style) + renderWriteCaveat(result, style), flags);
    }
    if (results.some((each) => each.result !== 'identical')) process.exitCode = 1;
  }
}
