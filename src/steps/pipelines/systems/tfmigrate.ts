// tfmigrate moves resources between states. It starts the program that TFMIGRATE_EXEC_PATH names, or else terraform.
import type { Rule } from '../../../core/finding.js';
import type { Command } from '../../../estate/automation/model.js';
import { overwrite } from '../../../formats/data-edit.js';
import { environmentOf, setForCommand } from '../installers.js';
import {
  jobFindingAt,
  fixIn,
  manualCaller,
  type PipelineContext,
  type PipelineFinding,
  type System,
} from '../system.js';

const tfmigrateEngine: Rule = {
  id: 'tfmigrate-engine',
  severity: 'warning',
  title: 'tfmigrate runs Terraform',
  reason: 'tfmigrate runs terraform init and plan, unless TFMIGRATE_EXEC_PATH names another program.',
  example: 'tfmigrate apply',
  remedy: 'The fix sets TFMIGRATE_EXEC_PATH=tofu.',
};

const VARIABLE = 'TFMIGRATE_EXEC_PATH';

export const tfmigrate: System = {
  rules: [tfmigrateEngine],
  find: (context) =>
    callsIn(context)
      .filter((command) => !selects(context, command, /tofu|terragrunt/))
      .map((command) => switchCall(context, command)),
  switchedRunners: (context) =>
    callsIn(context)
      .filter((command) => selects(context, command, /tofu/))
      .map((command) => ({
        file: command.job.file.path,
        offset: command.offset,
        workspaces: context.automation.workspacesRunBy(command).possible,
      })),
};

function callsIn({ automation }: PipelineContext): Command[] {
  return automation.commands.filter(
    ({ program, words }) => program === 'tfmigrate' && /^(plan|apply|\$.*)$/.test(words[1]?.text ?? ''),
  );
}

function selects(context: PipelineContext, command: Command, engine: RegExp): boolean {
  const values = environmentOf(context, command, VARIABLE).flatMap(({ job, variable }) =>
    context.automation.valuesOf(job, variable.value.text),
  );
  return values.length > 0 && values.every((value) => engine.test(value));
}

function switchCall(context: PipelineContext, command: Command): PipelineFinding {
  const { job, offset } = command;
  const defined = environmentOf(context, command, VARIABLE);
  const isPlain = defined.every((each) => each.job.file === job.file && each.variable.value.text === 'terraform');
  const splices =
    defined.length === 0
      ? setForCommand(command, VARIABLE, 'tofu')
      : isPlain && defined.map(({ variable }) => overwrite(variable.value, 'tofu'));
  const details = { runs: context.automation.workspacesRunBy(command), plans: true };
  if (!splices || job.isAtlantisWorkflow)
    return jobFindingAt(job, manualCaller, offset, `tfmigrate runs terraform. Set ${VARIABLE}=tofu for it.`, details);
  const fix = fixIn(job.file.path, 'Have tfmigrate run tofu', splices);
  return jobFindingAt(job, tfmigrateEngine, offset, 'tfmigrate runs terraform.', { ...details, fix });
}
