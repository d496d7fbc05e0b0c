// The JSON document that commands print. Its types and schema/result.schema.json both come from here, and `report`
// checks saved results with it. Fields may be added; none is ever renamed or removed.
import { z } from 'zod';

const text = (description: string): z.ZodString => z.string().describe(description);
const texts = (description: string): z.ZodArray<z.ZodString> => z.array(z.string()).describe(description);
const ordinal = z.int32().min(1);

const schemaVersion = z.literal(1);
const estate = text('Only in results of several estates. Paths are relative to it.').optional();
const severity = z.enum(['error', 'warning', 'note']);
const target = text('The OpenTofu version being moved to.');
const targetOrigin = z.enum(['flag', 'config', 'installed', 'default']);
const run = text("The journal's id, when files were written.").optional();

const hcpWorkspace = z.looseObject({
  cliWorkspace: z.string(),
  selectedBy: z.enum(['name', 'tags', 'prefix', 'vcs']).describe('With vcs, no block names it, but a VCS link does.'),
  reason: text('Why it could not be read. The fields below are then absent.').optional(),
  host: z.string().optional(),
  organization: z.string().optional(),
  name: z.string().optional(),
  id: z.string().optional(),
  project: z.string().optional(),
  tags: z.array(z.string()).optional(),
  terraformWorkspace: text('The value of terraform.workspace in its runs.').optional(),
  executionMode: z.enum(['remote', 'agent', 'local', 'unknown']).optional(),
  terraformVersion: z.string().optional(),
  workingDirectory: z.string().optional(),
  vcs: z
    .looseObject({ identifier: z.string(), branch: z.string().optional(), triggerPatterns: z.array(z.string()) })
    .optional(),
  autoApply: z.boolean().optional(),
  autoDestroy: z.looseObject({ at: z.string().optional(), afterInactivity: z.string().optional() }).optional(),
  lock: z
    .looseObject({
      holder: z.looseObject({ kind: z.enum(['user', 'team', 'run']), id: z.string() }).optional(),
      reason: z.string().optional(),
    })
    .optional(),
  holdYourOwnKey: z.boolean().optional(),
  queuedRuns: z.array(z.looseObject({ id: z.string(), status: z.string() })).optional(),
  variables: z
    .array(
      z.looseObject({
        key: z.string(),
        category: z.enum(['terraform', 'env']),
        hcl: z.boolean(),
        sensitive: z.boolean(),
        set: text("The variable set that it comes from. Absent for the workspace's own.").optional(),
        priority: z.boolean(),
        overrides: z.array(z.string().nullable()).describe("The sets that lose to it; null is the workspace's own."),
      }),
    )
    .describe('Those that win, without their values.')
    .optional(),
  policies: z.array(z.looseObject({ name: z.string(), kind: z.string() })).optional(),
  runTasks: z.array(z.looseObject({ name: z.string(), enforcement: z.string().optional() })).optional(),
  inboundTriggers: texts('The HCP workspaces after which it runs.').optional(),
  outboundTriggers: texts('The HCP workspaces that run after it.').optional(),
  sharedWith: z.enum(['organization', 'project']).describe('Who may read its state, beside consumers.').optional(),
  consumers: texts('The HCP workspaces that may read its state.').optional(),
  unread: z
    .array(z.looseObject({ part: z.string(), reason: z.string() }))
    .describe('The fields that are absent because they could not be read.')
    .optional(),
});

const workspace = z.looseObject({
  estate,
  path: z.string(),
  kind: z.enum(['terraform', 'terragrunt']),
  status: z.enum(['ready', 'blocked', 'migrated', 'failed', 'skipped']),
  engine: z
    .enum(['terraform', 'opentofu', 'mixed'])
    .describe(
      'The engine that the files choose for it as the run found them; mixed if they choose both. A run that wrote does not update it: there, terraform with the status migrated means that this run moved it.',
    )
    .optional(),
  engineEvidence: z
    .array(
      z.looseObject({
        engine: z.enum(['terraform', 'opentofu']),
        kind: z.enum(['lock', 'runner', 'pin', 'guard', 'encryption', 'code']),
        file: z.string(),
        line: ordinal.nullable(),
        shared: z.literal(true).describe('It does not single out this workspace, and nothing else does.').optional(),
      }),
    )
    .describe('The places that decide engine, as the run found them. Empty when no file names an engine.')
    .optional(),
  minimumVersion: text('The lowest OpenTofu release that has everything it uses.'),
  evidence: texts('Why it counts as a workspace.'),
  backend: z.string().optional(),
  dependsOn: texts('The Terragrunt units that it depends on.').optional(),
  wave: ordinal.optional(),
  waveName: text('The name of its [[wave]] table in tofu-migrate.toml.').optional(),
  owners: texts('As CODEOWNERS spells them.').optional(),
  encryption: z
    .enum(['none', 'fallback', 'enforced'])
    .describe('From status: the code writes plaintext, or encrypts and still reads plaintext, or refuses plaintext.')
    .optional(),
  blockers: texts('From status: the rules of the findings that block it.').optional(),
  inNoWave: z.literal(true).describe('There are [[wave]] tables, none includes it, and it has not moved.').optional(),
  reason: text('Why it failed or waits.').optional(),
  runners: z
    .array(
      z.looseObject({
        file: z.string(),
        line: ordinal.nullable(),
        engine: z.enum(['terraform', 'opentofu', 'unknown']),
      }),
    )
    .describe('The jobs, scripts and settings that run it, each with its engine once the changes are written.')
    .optional(),
  unconfirmed: z
    .array(z.looseObject({ rule: z.string(), file: z.string() }))
    .describe('The findings that say what could not be shown about it. Empty when all was shown.')
    .optional(),
  hcp: z.array(hcpWorkspace).describe('From migrate and batch: the HCP workspaces that keep its states.').optional(),
  guarded: z.literal(true).describe('A guard stops Terraform there, once the changes are written.').optional(),
  unrecorded: z
    .literal(true)
    .describe('Once the changes are written, no file shows that it has moved. A scan does not work this out.')
    .optional(),
  leftMixed: z
    .looseObject({ file: z.string(), line: ordinal.nullable() })
    .describe('Once the changes are written, it is mixed: this place still chooses Terraform. Not in a scan.')
    .optional(),
  stillOnTerraform: z
    .literal(true)
    .describe('The run leaves it out, and it is known not to have moved earlier.')
    .optional(),
});

const finding = z
  .looseObject({
    estate,
    rule: z.string(),
    title: z.string(),
    severity,
    file: z.string(),
    line: ordinal.nullable(),
    column: ordinal.nullable(),
    message: z.string(),
    excerpt: z.string().optional(),
    fix: z.enum(['safe', 'review']).nullable(),
    fixSummary: z.string().optional(),
    oneWay: text('What restoring the files will not undo.').optional(),
    clearedBy: text('The lowest target on which it would not be an error.').optional(),
    leftover: z.boolean().describe('The place still runs Terraform, or might.').optional(),
    advisory: z.boolean().describe('It holds for either engine, so the migration does not need it.').optional(),
    remedy: text(
      "What to do in this case, in place of the rule's remedy. Empty if the message says it all.",
    ).optional(),
    cleanUp: z.boolean().describe('Its fix removes what only a half-moved estate needed. It is no move.').optional(),
    step: z.string(),
    outcome: z
      .enum(['fixed', 'offered', 'held', 'open', 'waived'])
      .describe('Its fix is in the plan, awaits --accept, or is held back; or it has none; or it is ignored.'),
    blocks: z.boolean(),
    workspaces: texts('The workspaces that it concerns.'),
  })
  .meta({ id: 'finding' });

const change = z.looseObject({
  estate,
  file: z.string(),
  action: z.enum(['create', 'modify', 'delete']),
  diff: text('A unified diff, for reading.'),
  masked: z.literal(true).describe('A secret in the diff is hidden.').optional(),
  lossy: z
    .literal(true)
    .describe('The diff cannot express the change: a link, a mode, or bytes that are not UTF-8.')
    .optional(),
  rules: z.array(z.string()),
  workspaces: z.array(z.string()),
});

const version = z.looseObject({
  estate,
  workspace: z.string(),
  kind: z.enum(['provider', 'module']),
  address: z.string(),
  before: text('Absent where it floats or is unknown.').optional(),
  after: text('Absent where it floats or is unknown.').optional(),
});

const dependency = z.looseObject({
  estate,
  from: text('The workspace that reads.'),
  to: text('The workspace that is read; unless resolved, a description of the state.'),
  resolved: z.boolean(),
});

const difference = z.looseObject({
  kind: z.enum(['resource', 'output', 'provider', 'module', 'state']),
  address: z.string(),
  before: text('What the old engine plans or installs.'),
  after: text('What the new engine plans or installs.'),
  attributes: texts('The paths of the values that differ.'),
});

const deployment = z.looseObject({
  estate,
  workspace: z.string(),
  cliWorkspace: z.string(),
  backendConfig: z.array(z.string()).optional(),
  varFiles: z.array(z.string()).optional(),
  result: z
    .enum(['identical', 'different', 'unverified', 'plaintext', 'encrypted', 'other-key', 'absent', 'unknown'])
    .describe('Absent until verify or encrypt has looked.')
    .optional(),
  reason: text("Without result, what the estate's files leave open.").optional(),
  origin: text('The file that tells of it.').optional(),
  hcpWorkspace: text('The HCP workspace that keeps its state, as ORGANIZATION/NAME.').optional(),
  detail: text("The engine's own message.").optional(),
  claim: z.enum(['same-plan', 'empty-plan']).describe('With empty-plan, OpenTofu alone was asked.').optional(),
  pending: texts('The addresses with changes that both engines plan.').optional(),
  differences: z.array(difference).optional(),
  notes: z.array(z.string()).optional(),
  provedAt: text('From verify --resume, on a result that was kept: when its plans were made, in UTC.').optional(),
  repeated: text('From verify --resume: why an earlier proof was not kept.').optional(),
  key: text('From encrypt: the name of the key that opens it.').optional(),
  appliedBy: z
    .enum(['terraform', 'opentofu', 'unknown'])
    .describe('From status --probe: the engine that last applied the state. Absent where there is no state.')
    .optional(),
  rewrite: z.enum(['due', 'done', 'failed']).describe('From encrypt: whether the state was written again.').optional(),
  backup: text('From encrypt and rollback: the copy taken before the state was written.').optional(),
  state: z.enum(['due', 'restored', 'unchanged', 'absent', 'refused', 'failed']).describe('From rollback.').optional(),
  providers: texts("From rollback: those whose addresses go back to Terraform's registry.").optional(),
});

const stateMove = z.looseObject({
  workspace: z.string(),
  cliWorkspace: text('At the destination.'),
  backendConfig: texts('The -backend-config arguments for the new place.'),
  varFiles: texts('The -var-file arguments after the move.'),
  engine: z.enum(['terraform', 'tofu']).describe('The program that runs it after the move.'),
  from: text('Where the state was stored.'),
  to: z.string(),
  status: z.enum(['due', 'moved', 'stays']).describe("With stays, its workspace's status and reason say why."),
  serial: z.number().describe('At the source. Absent where there is no state yet, or it was not read.').optional(),
  encrypted: z.literal(true).describe('It is ciphertext at the destination.').optional(),
  sourceLocked: z
    .boolean()
    .describe('Once it has moved: whether a lock still keeps writers from the source.')
    .optional(),
  backup: text('The encrypted copy that was taken before the push.').optional(),
});

const instructions = texts('Sentences, and indented lines to be copied as they are.');

const waveConflict = z.looseObject({
  estate,
  pair: texts('The workspace that would move too early, and the one that it would leave behind.'),
  message: z.string(),
  mend: text('The smallest change to the [[wave]] tables that ends it.'),
});

const cutover = z.looseObject({
  estate,
  wave: ordinal,
  waveName: z.string().optional(),
  workspaces: texts('Those that the wave moves.'),
  steps: texts('What to do around the merge, in order.'),
});

const savedWave = z.looseObject({
  estate,
  name: z.string(),
  isNew: z.boolean(),
  added: texts('The patterns that were added to its include.'),
});

const plaintextCopy = z.looseObject({
  estate,
  workspace: z.string(),
  kind: z.enum(['backup', 'saved-plan', 'object-versions']),
  place: text("A file, or an object's address."),
  checked: z.boolean().describe('False where there may be some, and it could not be looked at.'),
  versions: z.array(z.string()).optional(),
  commands: z
    .array(z.string())
    .describe('Shell commands that delete those versions, once the state is encrypted.')
    .optional(),
  detail: z.string().optional(),
});

const mirror = z.looseObject({
  destination: z.string(),
  packages: z.array(
    z.looseObject({
      provider: z.string(),
      version: z.string(),
      platform: z.string(),
      status: z.enum(['copied', 'missing', 'present', 'unpublished', 'failed']),
      reason: z.string().optional(),
    }),
  ),
  errors: z.array(z.string()),
  warnings: z.array(z.string()),
  configuration: text('The provider_installation block that uses the mirror.').nullable(),
});

const check = z.looseObject({
  section: z.string(),
  subject: z.string(),
  status: z.enum(['ok', 'note', 'warning', 'problem']),
  message: z.string(),
  snippet: z.string().optional(),
});

const writeProbe = z.looseObject({
  backend: z.string(),
  workspaces: z.array(z.string()),
  result: z
    .enum(['passed', 'failed', 'refused', 'planned', 'interrupted', 'skipped', 'unknown'])
    .describe('It is refused if the scratch state exists, planned in a dry run, and unknown if init failed.'),
  scratch: z.string().describe('Where the scratch state is written.').optional(),
  locks: z.boolean().describe('Whether the backend is set to lock.').optional(),
  step: z.enum(['init', 'lock', 'write', 'read', 'unlock', 'remove']).describe('What failed.').optional(),
  reason: z.string().optional(),
  detail: z.string().describe("The engine's message, with secrets masked.").optional(),
  left: z.array(z.string()).describe('What the probe could not remove, or could not see to be gone.').optional(),
});

const pullRequest = z.looseObject({
  estate,
  wave: ordinal
    .describe(
      'Absent for the clean-up after the last wave, for the change to a shared repository, and for a wave that no longer exists.',
    )
    .optional(),
  waveName: z.string().optional(),
  branch: text('Absent when the whole estate failed.').optional(),
  state: z
    .enum(['open', 'ready', 'waiting', 'blocked', 'declined', 'merged', 'done', 'failed'])
    .describe('With ready, it could have a request and has none. With done, it needs none.'),
  action: z
    .enum(['open', 'update', 'hold', 'close'])
    .describe('What the run did to the request, or a dry run would do. Absent when nothing changed.')
    .optional(),
  number: ordinal.describe("The request's number on its forge.").optional(),
  url: z.string().optional(),
  edited: z.literal(true).describe('Someone else has pushed to the branch, so it is left alone.').optional(),
  reason: text('Why it does not go on, or what else is to be known.').optional(),
  workspaces: texts('Those in the wave.'),
  owners: texts('Theirs, from CODEOWNERS.'),
});

const shardInputs = z.looseObject({
  estate,
  commit: text('Absent outside git.').optional(),
  files: text('A hash of the configuration files, and of the uncommitted edits to other tracked files.'),
  edits: text('A hash of the edits that migrate the whole selection.'),
  include: z.array(z.string()),
  exclude: z.array(z.string()),
  wave: ordinal.describe('With --wave.').optional(),
  verified: z.boolean().describe('Whether it ran with --verify.'),
});

const recordedRun = z.looseObject({
  id: z.string(),
  command: z.string(),
  target,
  startedAt: z.string(),
  status: z.enum(['applied', 'partly rolled back', 'rolled back', 'interrupted']),
  files: z.int32(),
  revertedFiles: z
    .int32()
    .describe('How many files are as before the run, although no rollback restored them.')
    .optional(),
  workspaces: z.array(z.string()),
});

const totals = z.object({
  workspaces: z.int32(),
  opentofu: z.int32(),
  mixed: z.int32(),
  terraform: z.int32(),
  encrypted: z.int32().describe('Those whose encryption is fallback or enforced.'),
});
const blockedTotals = z.looseObject({ ...totals.shape, blocked: z.int32() });
const groupTotals = z.array(z.looseObject({ name: z.string().nullable(), ...blockedTotals.shape }));

const history = z.looseObject({
  estate,
  commits: z
    .array(z.looseObject({ commit: z.string(), date: text('In ISO 8601, in UTC.'), ...totals.shape }))
    .describe('A sample of the commits that changed the estate, oldest first.'),
  reason: text('Why commits are missing, apart from sampling.').optional(),
});

const progress = z.looseObject({
  total: blockedTotals,
  waves: groupTotals.describe('In order. The name is null for the workspaces in no wave.'),
  teams: groupTotals.describe('A workspace counts for each of its owners. The name is null for those that have none.'),
  estates: groupTotals.describe('By the path that was given.'),
  next: z.array(z.looseObject({ command: z.string(), purpose: z.string() })).describe('The most urgent first.'),
  history: z.array(history).describe('With --history, and in HTML.').optional(),
});

const checkout = z.looseObject({
  estate,
  repository: text("The host and path of the remote named origin, or else the name of the repository's directory."),
  directory: text("The estate's place in the repository."),
  commit: text('What was checked out. The result includes uncommitted edits. Absent outside git.').optional(),
  date: text('The day of the run in UTC, as YYYY-MM-DD.'),
});

const fleet = z.looseObject({
  shared: z
    .array(
      z.looseObject({
        estate: z.string(),
        repository: text('From its origin, as callers name it.'),
        callers: texts('The workspaces that use its pipelines or modules.'),
        heldBack: texts('Those of them that cannot move until it changes, or their pin is raised.'),
        needsChange: z.boolean().describe('A batch has a change for it.'),
        pins: texts('The tags, commits and other branches that keep that change from callers.'),
      }),
    )
    .describe('The repositories that others call, as the run found them. The one that holds back the most is first.'),
  reads: z.array(z.looseObject({ from: z.string(), to: z.string() })).describe('States read across estates.'),
  notes: z.array(z.string()),
});

export const resultSchema = z
  .looseObject({
    schemaVersion,
    command: z.string(),
    target,
    targetOrigin,
    arguments: texts(
      'From migrate and batch without questions: what repeats the run, apart from the path of a single estate, --dry-run, --yes and the flags for output. ARGUMENTS stands for what followed --.',
    ).optional(),
    applied: z.boolean().describe('False for a scan, a dry run or a check.'),
    run,
    waveRuns: texts("The journal's id for each wave of a batch, oldest first.").optional(),
    shard: z.looseObject({ index: ordinal, count: ordinal.max(100_000) }).optional(),
    shardInputs: z
      .array(shardInputs)
      .describe('From a shard: what it worked from, for batch --from-shards.')
      .optional(),
    missingShards: z.array(ordinal).describe('The shards that a merged result lacks.').optional(),
    estates: z.array(z.looseObject({ estate: z.string(), target, targetOrigin, run })).optional(),
    checkouts: z.array(checkout).describe('What the result is from: one for each estate and commit.').optional(),
    workspaces: z.array(workspace),
    findings: z.array(finding),
    waived: z.array(finding),
    changes: z.array(change),
    versions: z.array(version),
    dependencies: z.array(dependency),
    deployments: z.array(deployment),
    waveConflicts: z.array(waveConflict).describe('Why batch refuses the [[wave]] tables.').optional(),
    cutovers: z
      .array(cutover)
      .describe('From batch: one for each wave that changes files, in order. A dry run has only the first.')
      .optional(),
    savedWaves: z.array(savedWave).describe('From batch --save-waves: every [[wave]] table, in order.').optional(),
    keyDelivery: z
      .array(z.looseObject({ estate, lines: instructions }))
      .describe('What runners must be given, when the plan sets up encryption.')
      .optional(),
    moves: z.array(stateMove).describe('From move-state.').optional(),
    movedBack: z
      .array(z.looseObject({ workspace: z.string(), from: z.string(), to: z.string() }))
      .describe('From rollback: the moves that it undoes. The files point at from again, and the copy at to is kept.')
      .optional(),
    leftLocked: texts('From move-state and rollback: a sentence on each state that could not be unlocked.').optional(),
    plaintextCopies: z.array(plaintextCopy).describe('From encrypt.').optional(),
    notes: texts('From rollback, encrypt, move-state and status.').optional(),
    next: instructions.optional(),
    compared: z
      .looseObject({
        base: text('The merge base of --base and HEAD.').optional(),
        lookups: z.boolean().describe('False when the hashes in lock files were only counted.'),
      })
      .describe('From check: what the estate was compared with.')
      .optional(),
    progress: progress.describe('From status. Skipped workspaces are not counted.').optional(),
    pullRequests: z
      .array(pullRequest)
      .describe('From batch --pull-requests, in the order of the waves. From status --publish, as a dry run of that.')
      .optional(),
    trackingIssue: z
      .looseObject({
        action: z
          .enum(['open', 'update'])
          .describe('What the run did, or a dry run would do. Absent when nothing changed.')
          .optional(),
        state: z
          .enum(['open', 'closed'])
          .describe('A closed issue is left alone. Absent where there is none.')
          .optional(),
        number: ordinal.optional(),
        url: z.string().optional(),
        body: text('What it should say now, in Markdown.'),
      })
      .describe('From status --publish.')
      .optional(),
    fleet: fleet.describe('From batch and status over several estates. Its paths start with the estate.').optional(),
    mirror: mirror.describe('From mirror.').optional(),
    checks: z.array(check).describe('From doctor.').optional(),
    writeProbes: z.array(writeProbe).describe('From doctor --write-probe: one for each store.').optional(),
    runs: z.array(recordedRun).describe('From rollback, oldest first.').optional(),
    reverted: texts("From rollback: the run's files that were already as they had been before it.").optional(),
    goingBack: texts(
      'From rollback: the workspaces that go back to Terraform, when it is not one whole run.',
    ).optional(),
    decrypted: texts('From rollback: those of them whose encryption it takes off first.').optional(),
    held: z
      .array(z.looseObject({ file: z.string(), workspaces: z.array(z.string()) }))
      .describe('From rollback: shared files that stay, with the workspaces that they stay for.')
      .optional(),
    rules: z.array(
      z.looseObject({ id: z.string(), severity, title: z.string(), reason: z.string(), remedy: z.string() }),
    ),
  })
  .describe('A result.');

export type Result = Declared<z.infer<typeof resultSchema>>;

/** Read-only, and without the unknown fields that the schema lets a later release add. */
type Declared<T> = T extends readonly (infer Item)[]
  ? readonly Declared<Item>[]
  : T extends object
    ? { readonly [Key in keyof T as string extends Key ? never : Key]: Declared<T[Key]> }
    : T;

export const failureSchema = z
  .looseObject({ schemaVersion, error: z.looseObject({ message: z.string() }) })
  .describe('What a command prints when it ends without a result.');

const referenceSchema = z
  .looseObject({ schemaVersion, command: z.enum(['explain', 'completion']) })
  .describe('What the commands that read no estate print: "rules", or a "script".');

export function jsonSchema(): object {
  const document = z.union([resultSchema, failureSchema, referenceSchema]).meta({
    title: 'tofu-migrate result',
    description: 'Paths are relative to the estate and use "/". Fields may be added; none is renamed or removed.',
  });
  return z.toJSONSchema(document, { target: 'draft-7' });
}
