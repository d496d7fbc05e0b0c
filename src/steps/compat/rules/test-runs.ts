// What a test's `run` block asks of the module that it tests, and of the runs before it.
import type { Rule } from '../../../core/finding.js';
import { joinPath } from '../../../core/paths.js';
import { textOf } from '../../../core/range.js';
import { callsOf } from '../../../estate/module-calls.js';
import { configurationOf, type Module } from '../../../estate/module.js';
import type { Attribute, Block, Body, Expression } from '../../../hcl/ast.js';
import { attributeOf, blocksOf, booleanOf, stringAttribute } from '../../../hcl/query.js';
import { addressOf, childrenOf, referenceOf } from '../../../hcl/walk.js';
import { findingAt, type CompatFinding, type FileScope, type RuleSet } from '../rule-set.js';

const testRunReference: Rule = {
  id: 'test-run-reference',
  severity: 'error',
  title: 'A test reads the outputs of a run that OpenTofu does not keep',
  reason:
    'Terraform keeps the outputs of every run. OpenTofu keeps only those of the last run that applied each module, and none of a run with command = plan.',
  example: 'run "create" {}\n\nrun "update" {}\n\nrun "check" {\n  variables {\n    id = run.create.id\n  }\n}',
  remedy: 'Refer to the last run that applied the module, or produce the value in a setup module that runs once.',
};

const testOverrideTarget: Rule = {
  id: 'test-override-target',
  severity: 'error',
  title: 'A test overrides something that the module of a run lacks',
  reason:
    'Terraform ignores such an override, and OpenTofu fails the run. An override at the top of a file applies to every run, including one of a setup module. Targets inside remote modules are not checked.',
  example:
    'override_resource {\n  target = aws_s3_bucket.logs\n}\n\nrun "setup" {\n  module {\n    source = "./setup"\n  }\n}',
  remedy: 'Move the override into the runs whose module has the target, or remove it if none has.',
};

const testEphemeralOutput: Rule = {
  id: 'test-ephemeral-output',
  severity: 'error',
  title: 'OpenTofu cannot test a module that has an ephemeral output',
  reason:
    'The module of a run is its root module, where OpenTofu rejects ephemeral outputs. Terraform allows them there during a test.',
  example: 'output "token" {\n  value     = var.token\n  ephemeral = true\n}\n\nrun "defaults" {}',
  remedy: 'Call the module from a small one that has no ephemeral output, and name that one in the run.',
};

interface RunBlock {
  readonly name: string;
  readonly block: Block;
  /** Runs share a state when they name the same source. It is empty for the module beside the test. */
  readonly state: string;
  readonly applies: boolean;
  /** Undefined when it is remote, or cannot be read in full. */
  readonly module: Module | undefined;
}

type LocalModule = (caller: Module, source: string) => Module | undefined;

export const testRunRules: RuleSet = {
  rules: [testRunReference, testOverrideTarget, testEphemeralOutput],
  testFile(scope, { estate, view }) {
    const localModule: LocalModule = ({ directory }, source) => {
      const module = source.startsWith('.') ? estate.moduleAt(joinPath(directory, source), view) : undefined;
      return module && module.primary.length > 0 && module.broken.length === 0 ? module : undefined;
    };
    const { body } = scope.document;
    const runs = blocksOf(body, 'run', 1).map((block): RunBlock => {
      const [other] = blocksOf(block.body, 'module');
      const source = other ? (stringAttribute(other.body, 'source') ?? '') : './';
      const command = attributeOf(block.body, 'command');
      return {
        name: block.labels[0] ?? '',
        block,
        state: other ? joinPath('.', source) : '',
        applies: !command || addressOf(command.value)?.[0] !== 'plan',
        module: localModule(scope.module, source),
      };
    });
    const found = [
      ...runs.flatMap((run, index) => referenceFindings(body, run, runs.slice(0, index))),
      ...runs.flatMap((run) => overrideFindings(scope, run, localModule)),
      ...runs.flatMap(ephemeralFindings).slice(0, 1),
    ];
    // What stands at the top of the file is reported for the first run that it stops.
    return found.filter((each, index) => found.findIndex(({ offset }) => offset === each.offset) === index);
  },
};

function declaredIn(module: Module, type: string, labelCount: number): Block[] {
  return configurationOf(module).flatMap(({ body }) => blocksOf(body, type, labelCount));
}

function variablesOf(parent: Body): Attribute[] {
  return blocksOf(parent, 'variables').flatMap(({ body }) => body.attributes);
}

/** Each `run.NAME` whose absence is an error. */
function runReferencesIn(node: Expression): Expression[] {
  if (node.kind === 'call' && ['try', 'can'].includes(node.name)) return [];
  return referenceOf(node)?.[0] === 'run' ? [node] : childrenOf(node).flatMap(runReferencesIn);
}

function referenceFindings(file: Body, { block, module }: RunBlock, earlier: readonly RunBlock[]): CompatFinding[] {
  const own = variablesOf(block.body);
  const inputs = module ? declaredIn(module, 'variable', 1).map(({ labels }) => labels[0]) : [];
  const inherited = variablesOf(file).filter(
    ({ name }) => inputs.includes(name) && !own.some((each) => each.name === name),
  );
  return [...own, ...inherited]
    .flatMap(({ value }) => runReferencesIn(value))
    .flatMap((reference) => {
      const read = earlier.find(({ name }) => name === referenceOf(reference)?.[1]);
      if (!read) return [];
      if (!read.applies) {
        const message = `OpenTofu keeps no outputs of run "${read.name}", which only plans. Let it apply, or write the value here.`;
        return findingAt(testRunReference, reference, message);
      }
      // A run that is expected to fail may stop before it applies.
      const last = earlier
        .slice(earlier.indexOf(read) + 1)
        .findLast((run) => run.applies && run.state === read.state && !attributeOf(run.block.body, 'expect_failures'));
      if (!last) return [];
      const message = `OpenTofu forgets the outputs of run "${read.name}" once run "${last.name}" has applied the same module. Refer to run.${last.name}, or produce the value in a setup module.`;
      return findingAt(testRunReference, reference, message);
    });
}

function overrideFindings({ document }: FileScope, run: RunBlock, localModule: LocalModule): CompatFinding[] {
  return [document.body, run.block.body]
    .flatMap((parent) => ['resource', 'data', 'module'].flatMap((mode) => blocksOf(parent, `override_${mode}`)))
    .flatMap(({ body }) => {
      const target = attributeOf(body, 'target');
      // An override of a single instance is rejected whether or not it exists.
      if (!target || textOf(document.text, target).includes('[')) return [];
      const address = addressOf(target.value)?.map(String) ?? [];
      if (!lacks(run.module, address, localModule)) return [];
      const message = `OpenTofu fails run "${run.name}", whose module has no ${address.join('.')} to override. Keep the override only in runs whose module has it.`;
      return findingAt(testOverrideTarget, target, message, { since: 'testMocks' });
    });
}

/** Whether the module is known not to declare the address. */
function lacks(module: Module | undefined, address: readonly string[], localModule: LocalModule): boolean {
  const [first, name, ...rest] = address;
  if (!module || name === undefined) return false;
  if (first === 'module') {
    const call = callsOf(module).find((each) => each.name === name);
    return !call || (call.target?.kind === 'local' && lacks(localModule(module, call.target.path), rest, localModule));
  }
  const scoped = declaredIn(module, 'check', 1).flatMap(({ body }) => blocksOf(body, 'data', 2));
  const blocks = first === 'data' ? [...declaredIn(module, 'data', 2), ...scoped] : declaredIn(module, 'resource', 2);
  return !blocks.some(({ labels }) => labels.join('.') === address.slice(-2).join('.'));
}

function ephemeralFindings({ block, module }: RunBlock): CompatFinding[] {
  const outputs = module ? declaredIn(module, 'output', 1) : [];
  const output = outputs.find(({ body }) => booleanOf(attributeOf(body, 'ephemeral')?.value));
  if (!output) return [];
  const message = `OpenTofu cannot test this module directly, because its output ${output.labels[0] ?? ''} is ephemeral. Test a module that calls it.`;
  return [findingAt(testEphemeralOutput, block, message, { since: 'ephemeralValues' })];
}
