import { isDeepStrictEqual } from 'node:util';
import { Refusal } from '../../core/errors.js';
import { valueOf } from '../../core/fact.js';
import type { Finding } from '../../core/finding.js';
import { listOf } from '../../core/prose.js';
import { CONFIG_FILE } from '../../core/settings.js';
import type { Plan } from '../../plan/plan.js';
import type { KeySource } from '../../state/key-source.js';
import { encrypts, passphraseFrom, readsWith } from '../../steps/encryption/configuration.js';
import { placementOf, type Placement } from '../../steps/encryption/placement.js';
import type { Wording } from '../../steps/encryption/proposal.js';
import { readershipOf } from '../../steps/encryption/readership.js';
import { about, refusalsOf } from '../../steps/encryption/refusals.js';
import { abruptRotation, stateNotReady } from '../../steps/encryption/rules.js';
import { accessTo, bindingOf, holdingOf, type Access } from './access.js';
import { lockRefusals, planChange, stateRefusals } from './change.js';
import { deliveryInstructions, type NextStage } from './instructions.js';
import { prepareKey, refuseOverriddenState, selectedIn, type Operation, type Options } from './operation.js';
import type { Prepared } from './outcome.js';
import { intentOf, rotationsOf, type Rotation } from './rotation.js';
import { byWorkspace, isUnder, type Sighting } from './sighting.js';
import { survey } from './survey.js';
import { prepareTransition, succeededIn } from './transition.js';
import { lockedOut, witnessesFor } from './witnesses.js';

const ANNOUNCING: Wording = {
  message: 'The new key will only read. The old one goes on writing, so everyone can still open the states.',
  summary: 'Add the new key as a fallback',
};

const ROTATING: Wording = {
  message: 'The new key will write. The old one keeps its name, and reads as a fallback until "encrypt finalize".',
  summary: 'Add the new key, with the old one as its fallback',
};

const ABRUPT =
  'The new key writes without having been a fallback first. A runner, a branch or a reader that lacks the key or the changed files cannot open a state that is under it. To avoid that, begin with --fallback-only.';

export async function prepareRotate(operation: Operation, source: KeySource): Promise<Prepared> {
  const { opened, options, given, keyring } = operation;
  refuseOverriddenState(operation);
  const encrypting = selectedIn(operation).filter(({ encryption }) => encrypts(encryption?.state));
  if (encrypting.length === 0)
    throw new Refusal('No selected workspace encrypts its state, so there is no key to replace. Run "encrypt enable".');
  const rotations = rotationsOf(encrypting, source, given);
  const notes = await prepareKey(operation, source);
  if (given && opened.invocation.choices.key === undefined) {
    notes.push(`${CONFIG_FILE} names the old key. Once every state is rewritten, set key = "${source.text}" there.`);
  }

  const accesses: Access[] = [];
  const findings: Finding[] = [];
  const fresh = valueOf(await keyring.fetch(source));
  for (const { placement, from, bindings } of rotations) {
    const access = await accessTo(operation, placement, fresh ? bindings : bindingOf(given, from));
    const old = holdingOf(access, from);
    if (
      old &&
      fresh &&
      (isDeepStrictEqual(old.settings, fresh) || (fresh.passphrase && old.settings.passphrase === fresh.passphrase))
    ) {
      const message = `${source.text} holds the same key as "${old.name}", so nothing would be gained.`;
      findings.push(about(placement, stateNotReady, message));
    }
    findings.push(...refusalsOf({ ...opened, stays: () => false }, placement, source));
    accesses.push(access);
  }
  // Also when no state is rewritten: a wrong key in the files would lock runners out as surely as a wrong rewrite.
  const sightings = await survey(operation, accesses);
  const { mismatched, underOldKey } = sortStates(rotations, sightings);
  const due = options.configOnly ? [] : underOldKey;
  findings.push(
    ...stateRefusals(operation, mismatched, ({ result }) =>
      result === 'plaintext' ? 'Run "encrypt enable" first.' : '',
    ),
    ...lockRefusals(operation, due),
    ...(await secondValueRefusals(
      operation,
      rotations.map(({ placement }) => placement),
      source,
    )),
  );
  if (!options.fallbackOnly && findings.length === 0) findings.push(...lockOutWarnings(operation, rotations));

  const bindings = new Map(rotations.map((rotation) => [rotation.placement.workspace.path, rotation.bindings]));
  return prepareTransition(operation, {
    command: 'encrypt rotate',
    plan: await planRotations(operation, rotations, findings),
    sightings,
    due,
    notes,
    bindingsOf: (path) => bindings.get(path),
    conclude: (result, { opened: { estate } }) => ({
      ...result,
      next: deliveryInstructions(estate, succeededIn(result), stageAfter(options, rotations)),
    }),
  });
}

function stageAfter({ fallbackOnly, configOnly }: Options, rotations: readonly Rotation[]): NextStage {
  if (fallbackOnly) return 'promote';
  if (configOnly) return 'rotate';
  return rotations.every(({ stage }) => stage === 'reads') ? 'finalizeStaged' : 'finalize';
}

/** Those that are absent, or under the new key, are in neither list. */
function sortStates(
  rotations: readonly Rotation[],
  sightings: readonly Sighting[],
): Record<'mismatched' | 'underOldKey', Sighting[]> {
  const sightingsOf = byWorkspace(sightings);
  const [mismatched, underOldKey]: [Sighting[], Sighting[]] = [[], []];
  for (const { placement, from, to } of rotations) {
    for (const sighting of sightingsOf(placement.workspace.path)) {
      if (isUnder(sighting, from)) underOldKey.push(sighting);
      else if (sighting.result !== 'absent' && !isUnder(sighting, to)) mismatched.push(sighting);
    }
  }
  return { mismatched, underOldKey };
}

/** Runners get one value from a source, so it must go on opening the other workspaces that use it. */
async function secondValueRefusals(
  operation: Operation,
  rotating: readonly Placement[],
  source: KeySource,
): Promise<Finding[]> {
  const witnesses = witnessesFor(operation, [source.text], rotating);
  const accesses = await Promise.all(witnesses.map((placement) => accessTo(operation, placement, new Map())));
  return lockedOut(accesses, await survey(operation, accesses)).flatMap(({ placement: { workspace } }) => {
    const message = `${source.text} does not open ${workspace.path}, which takes its key from there too. Give the same passphrase, or another source for another key.`;
    return rotating.map((placement) => about(placement, stateNotReady, message));
  });
}

/** Who may be unable to open a state once the new key has written it. */
function lockOutWarnings({ opened }: Operation, rotations: readonly Rotation[]): Finding[] {
  const { estate } = opened;
  const readership = readershipOf(opened);
  const paths = rotations.map(({ placement }) => placement.workspace.path);
  const edited = new Set(paths.flatMap((path) => [path, ...readership.readersOf(path)]));
  const mayReadUnseen = estate.workspaces
    .filter(({ path }) => !edited.has(path) && readership.runsUnseenCode(path))
    .map((workspace) => placementOf(estate, workspace));
  return rotations.flatMap(({ placement, from, to, stage }) => {
    const leftOut = mayReadUnseen
      .filter(({ encryption }) => from && readsWith(encryption, from) && !readsWith(encryption, to))
      .map(({ workspace }) => workspace.path);
    const unseen = `Remote modules may read this state from ${listOf(leftOut)}, with the old key alone. Run --fallback-only there too.`;
    return [...(stage === 'absent' ? [ABRUPT] : []), ...(leftOut.length > 0 ? [unseen] : [])].map((message) =>
      about(placement, abruptRotation, message),
    );
  });
}

function planRotations(
  operation: Operation,
  rotations: readonly Rotation[],
  findings: readonly Finding[],
): Promise<Plan> {
  const { opened, given, options } = operation;
  const fallbackOnly = options.fallbackOnly ?? false;
  // The new key travels as the old one did, unless the user says otherwise.
  const inVariable = rotations.some(({ from }) => from?.source && passphraseFrom('var', from) !== undefined);
  const keyDelivery = opened.invocation.choices.keyDelivery ?? (inVariable ? 'variable' : opened.settings.keyDelivery);
  const intents = new Map(
    rotations.map((rotation) => [rotation.placement.workspace.path, intentOf(rotation, given, fallbackOnly)]),
  );
  return planChange(
    { ...operation, opened: { ...opened, settings: { ...opened.settings, keyDelivery } } },
    { findings, intents, wording: fallbackOnly ? ANNOUNCING : ROTATING, whole: true },
  );
}
