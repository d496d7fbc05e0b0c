// Collects the findings of every system, and withdraws the fixes that cannot be written safely.
import { groupBy, memoize } from '../../core/collections.js';
import { inTextOrder, type Edit } from '../../core/edit.js';
import { valueOf } from '../../core/fact.js';
import { automationFileAt } from '../../estate/automation/files.js';
import { externalCallsIn, type AutomationFile } from '../../estate/automation/model.js';
import type { Estate } from '../../estate/estate.js';
import { entriesOf, mappingsIn, nodeAt, scalarsAt } from '../../formats/data.js';
import { parseYamlFile, YAML_FILE } from '../../formats/yaml.js';
import type { TextFile } from '../../tree/text-file.js';
import { findMentions } from './mentions.js';
import { MENTION_MESSAGES } from './other-mentions.js';
import { isPlanFilter } from './provider-addresses.js';
import { runnersOf, type PipelineRunner } from './runners.js';
import {
  ENGINE_DESCRIPTION,
  ENGINE_OR_TERRAFORM,
  findSharedCallers,
  follow,
  isInSwitchedCall,
} from './shared-callers.js';
import { manualCaller, type PipelineContext, type PipelineFinding } from './system.js';
import { SYSTEMS } from './systems/index.js';
import { externalCallsOf, findUnseenRunners, terraformRunner } from './unseen.js';
import { unseenInstaller } from './workspace-runners.js';

const SETTINGS_FILES = new RegExp(
  SYSTEMS.flatMap(({ settingsFiles = [] }) => settingsFiles.map(({ source }) => source)).join('|'),
);

/** Every runner that still selects Terraform. `searched` are the files to search for calls that no reader sees. */
export function findRunners(context: PipelineContext, searched = context.estate.tree.files): PipelineRunner[] {
  const { estate, automation } = context;
  const broken = new Set(automation.files.filter(({ problem }) => problem).map(({ path }) => path));
  const checked = (found: PipelineFinding): PipelineFinding[] => {
    // A file that does not parse gets one finding of its own, which holds all its jobs.
    if (broken.has(found.file) && found.fix) return [];
    const edits = found.fix?.edits ?? [];
    const closed = edits.find(({ file }) => broken.has(file) || estate.tree.isOutside(file))?.file;
    const [cause] =
      closed === undefined
        ? edits.flatMap((edit) => yamlObstacleTo(estate, edit) ?? [])
        : [`${closed} ${broken.has(closed) ? 'does not parse' : 'lies outside the estate'}`];
    return [cause === undefined ? found : withoutFix(found, cause)];
  };
  const findings = withSharedCallers(
    context,
    SYSTEMS.flatMap(({ find }) => find?.(context) ?? []),
  ).flatMap(checked);
  const known = [...findings, ...findUnseenRunners(context, findings)];
  const byPath = new Map(automation.files.map((file) => [file.path, file]));
  const mentions = findMentions(context, known, searched, SETTINGS_FILES).filter(({ file, offset, message }) => {
    if (isInSwitchedCall(byPath.get(file), offset)) return false;
    const source = message.startsWith(MENTION_MESSAGES.address) ? valueOf(estate.tree.read(file)) : undefined;
    return !source || !isPlanFilter(source);
  });
  return runnersOf(context, withoutCalledFiles(context, [...known, ...mentions])).map(withoutOverlaps);
}

/** What a call is seen to run replaces what its name suggests. */
function withSharedCallers(context: PipelineContext, findings: readonly PipelineFinding[]): readonly PipelineFinding[] {
  if (!context.estate.fleet?.pipelines.size) return findings;
  const calls = externalCallsOf(context);
  const callers = findSharedCallers(context, {
    workspacesOf: (external) => calls.find(({ call }) => call === external)?.workspaces ?? [],
    blocker: terraformRunner,
    unseenInstaller,
  });
  const followed = new Set(
    context.automation.files.flatMap((file) =>
      externalCallsIn(file).flatMap((call) =>
        follow(context.estate, file, call) ? `${call.target.start} ${file.path}` : [],
      ),
    ),
  );
  return [...findings.filter(({ file, offset }) => !followed.has(`${offset} ${file}`)), ...callers];
}

/** A pipeline that other repositories call is never switched, since that would move them all. */
function withoutCalledFiles({ estate, automation }: PipelineContext, all: PipelineFinding[]): PipelineFinding[] {
  const offered = automation.files.flatMap(({ path, text }) => (text.includes(ENGINE_DESCRIPTION) ? path : []));
  const called = new Set([...(estate.fleet?.calledFiles ?? []), ...offered]);
  if (called.size === 0) return all;
  const startsHere = ({ path, kind, reader, documents }: AutomationFile): boolean => {
    const on = kind === 'github' ? nodeAt(documents[0], 'on') : undefined;
    const triggers = [...entriesOf(on).map(({ key }) => key), ...scalarsAt(on)];
    return !called.has(path) || !!reader.isRunByHand || triggers.some(({ text }) => text !== 'workflow_call');
  };
  const textAt = ({ file, offset }: PipelineFinding): string =>
    automationFileAt(estate, file)?.text.slice(offset) ?? '';
  const runHere = new Set(
    automation.jobs
      .filter(({ file }) => startsHere(file))
      .flatMap((job) => automation.reachOf(job).map(({ file }) => file.path)),
  );
  return all.flatMap((found) => {
    if (called.has(found.file) && !runHere.has(found.file)) return [];
    if (found.engine === 'unknown' && textAt(found).startsWith(ENGINE_OR_TERRAFORM)) {
      const message = `This runs Terraform whenever the workflow starts by itself, with no engine input. Let another workflow of this repository call it with engine: tofu, and record that in a [[runner]] table.`;
      return { ...found, rule: terraformRunner, engine: 'terraform' as const, message };
    }
    const file = found.fix?.edits.find((edit) => called.has(edit.file))?.file;
    return file === undefined ? found : withoutFix(found, `other repositories call ${file}`);
  });
}

function withoutFix(found: PipelineFinding, cause: string): PipelineFinding {
  return {
    ...found,
    rule: manualCaller,
    fix: undefined,
    message: `${found.message} Change it by hand, because ${cause}.`,
  };
}

/** One edit may lie inside another, as with a call inside a version expression that is replaced whole. */
function withoutOverlaps(runner: PipelineRunner): PipelineRunner {
  const splices = runner.findings.flatMap((found) =>
    (found.fix?.edits ?? []).flatMap((edit) => (edit.kind === 'splice' ? [{ ...edit, found }] : [])),
  );
  const inner = new Set<PipelineFinding>();
  for (const inFile of groupBy(splices, ({ file }) => file).values()) {
    inTextOrder(inFile).reduce((last, next) => {
      const isSame = next.start === last.start && next.end === last.end && next.text === last.text;
      if (next.start < last.end && !isSame) inner.add(next.found);
      return next.end > last.end ? next : last;
    });
  }
  const checked = (found: PipelineFinding): PipelineFinding =>
    inner.has(found) ? withoutFix(found, 'it is part of a larger expression that also has to change') : found;
  const [first, ...others] = runner.findings;
  return { ...runner, findings: [checked(first), ...others.map(checked)] };
}

/** With these tags of CloudFormation and Compose, the text is still the value. */
const TRANSPARENT_TAG = /^!(Sub|override|reset|)$/;
const NAMING_KEY =
  /^(name|id|key|group|stage|labels?|tags|environment|context|paths?|dir|director(y|ies)|working[-_]?directory)$/i;

function yamlObstacleTo(estate: Estate, edit: Edit): string | undefined {
  const source = automationFileAt(estate, edit.file) ?? valueOf(estate.tree.read(edit.file));
  if (!source || edit.kind !== 'splice') return undefined;
  return uneditableScalarsIn(source).find(({ start, end }) => start <= edit.start && edit.start < end)?.cause;
}

/** The YAML scalars whose text is not their value, or which an alias also uses as a name. */
const uneditableScalarsIn = memoize((source: AutomationFile | TextFile) => {
  if (!YAML_FILE.test(source.path) || !/[\s[{,][&!]\w/.test(source.text)) return [];
  const { documents } = 'documents' in source ? source : parseYamlFile(source);
  const entries = documents.flatMap(mappingsIn).flatMap((mapping) => mapping.entries);
  return entries.flatMap(({ key, value }) =>
    scalarsAt(value).flatMap(({ start, end, text, tag, isAliased }) => {
      if (tag !== undefined && !TRANSPARENT_TAG.test(tag))
        return [{ start, end, cause: `its value comes from ${tag}` }];
      const isName = isAliased && NAMING_KEY.test(key.text) && /^terraform(\s|$)/.test(text);
      return isName ? [{ start, end, cause: `an anchor makes the same text the value of "${key.text}"` }] : [];
    }),
  );
});
