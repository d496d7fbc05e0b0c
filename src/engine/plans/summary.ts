// What a plan would do, without what differs between engines and between runs.
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';

export interface ChangedValue {
  /** For people. It stops at a sensitive value, whose keys are secret too. */
  readonly shown: string;
  /** As JSON, or a mark for one that is unknown or removed. It is compared, and never shown. */
  readonly value: string;
}

export interface PlanEntry {
  readonly kind: 'resource' | 'output';
  readonly address: string;
  /** In words: `no change`, `create`, `replace`… */
  readonly action: string;
  /** The values that it would change, by path. */
  readonly attributes: ReadonlyMap<string, ChangedValue>;
  /** It would change something in the estate's own directory too, and not only in our copy. */
  readonly pending: boolean;
  readonly sensitive: boolean;
  /** The engine plans an update that changes only which values are marked sensitive. `action` leaves that out. */
  readonly changesMarks: boolean;
}

export interface PlanSummary {
  /** By address; an output's begins with `output.`. */
  readonly entries: ReadonlyMap<string, PlanEntry>;
  /** Every instance in the plan. With `-target` or `-exclude`, also those in the state, data sources included. */
  readonly addresses: readonly string[];
  readonly failedChecks: readonly string[];
  readonly engineVersion: string | undefined;
  readonly remoteStates: readonly RemoteStateRead[];
}

/** A `terraform_remote_state` as the plan read it. It holds secrets. One that is read only at apply has no values. */
export interface RemoteStateRead {
  readonly address: string;
  readonly backend?: unknown;
  readonly config?: unknown;
  readonly workspace?: unknown;
  readonly outputs?: unknown;
}

const anything = z.unknown().optional();

const changeSchema = z.object({
  actions: z.array(z.string()),
  before: anything,
  after: anything,
  after_unknown: anything,
  before_sensitive: anything,
  after_sensitive: anything,
  importing: anything,
});
type JsonChange = z.infer<typeof changeSchema>;

const moduleSchema = z.object({
  resources: z.array(z.object({ address: z.string(), values: anything })).default([]),
  get child_modules() {
    return z.array(moduleSchema).optional();
  },
});
type StateModule = z.infer<typeof moduleSchema>;

/** The parts of `show -json` that matter. Drift, provider hosts and times are left out on purpose. */
export const planSchema = z.object({
  format_version: z.string().startsWith('1.'),
  terraform_version: z.string().optional(),
  errored: z.boolean().optional(),
  resource_changes: z
    .array(
      z.object({
        address: z.string(),
        previous_address: z.string().optional(),
        deposed: z.string().optional(),
        mode: z.string(),
        change: changeSchema,
      }),
    )
    .nullish(),
  output_changes: z.record(z.string(), changeSchema).nullish(),
  variables: anything,
  prior_state: z
    .object({ values: z.object({ root_module: moduleSchema.optional(), outputs: anything }).nullish() })
    .nullish(),
  checks: z.array(z.object({ address: z.object({ to_display: z.string() }), status: z.string() })).nullish(),
});
export type PlanJson = z.infer<typeof planSchema>;

export const NO_CHANGE = 'no change';
const UNKNOWN = 'unknown';
const ACTIONS: Readonly<Record<string, string>> = {
  'no-op': NO_CHANGE,
  'delete,create': 'replace',
  'create,delete': 'replace, creating first',
};

function isCollection(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null;
}

function childOf(value: unknown, key: string): unknown {
  return isCollection(value) && Object.hasOwn(value, key) ? value[key] : undefined;
}

function changedAttributes(change: JsonChange): Map<string, ChangedValue & { readonly before: string }> {
  const changed = new Map<string, ChangedValue & { readonly before: string }>();
  const visit = (path: string, hiddenAt: string | undefined, [before, after, unknown, ...marks]: unknown[]): void => {
    const hidden = hiddenAt ?? (marks.includes(true) ? path : undefined);
    const sides = [before, after].filter((side) => side !== undefined && side !== null);
    const keys = new Set([before, after, unknown].flatMap((each) => (isCollection(each) ? Object.keys(each) : [])));
    if (unknown !== true && isCollection(after) && keys.size > 0 && sides.every(isCollection)) {
      for (const key of keys) {
        const step = Array.isArray(after) ? `[${key}]` : /^[\w-]+$/.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`;
        const children = [before, after, unknown, ...marks].map((each) => childOf(each, key));
        visit(path + step, hidden, children);
      }
      return;
    }
    const [was, value] = [JSON.stringify(before ?? null), unknown === true ? UNKNOWN : JSON.stringify(after ?? null)];
    if (was !== value) changed.set(path, { shown: (hidden ?? path).replace(/^\./, ''), value, before: was });
  };
  visit('', undefined, [
    change.before,
    change.after,
    change.after_unknown,
    change.before_sensitive,
    change.after_sensitive,
  ]);
  return changed;
}

function entryOf(
  kind: PlanEntry['kind'],
  address: string,
  change: JsonChange,
  unmask: (text: string) => string,
  movedFrom?: string,
): PlanEntry {
  const planned = change.actions.join();
  const attributes = planned === 'no-op' ? new Map<string, never>() : changedAttributes(change);
  // The engines disagree on which values to mark sensitive, and call a new mark an update.
  const changesMarks = planned === 'update' && attributes.size === 0 && isDeepStrictEqual(change.before, change.after);
  const main = changesMarks ? NO_CHANGE : (ACTIONS[planned] ?? planned);
  const besides = [...(change.importing ? ['import'] : []), ...(movedFrom ? [`move from ${movedFrom}`] : [])];
  const action = main === NO_CHANGE && besides.length > 0 ? besides.join(', ') : [...besides, main].join(', ');
  const known = [...attributes.values()].filter(({ value }) => value !== UNKNOWN);
  const onlyOurPath = known.length > 0 && known.every(({ value, before }) => unmask(value) === before);
  const pending = besides.length > 0 || (action !== NO_CHANGE && !onlyOurPath);
  return { kind, address, action, attributes, pending, sensitive: change.after_sensitive === true, changesMarks };
}

/** Every resource and data source in the state that the plan started from. */
export function priorResourcesOf({ prior_state }: PlanJson): StateModule['resources'] {
  const within = ({ resources, child_modules = [] }: StateModule): StateModule['resources'] => [
    ...resources,
    ...child_modules.flatMap(within),
  ];
  return within(prior_state?.values?.root_module ?? { resources: [] });
}

/** `unmask` turns paths of the private copy into real ones. */
export function summarize(plan: PlanJson, unmask: (text: string) => string): PlanSummary {
  const changes = plan.resource_changes ?? [];
  const resources = changes
    .filter(({ mode }) => mode === 'managed')
    .map(({ address, deposed, previous_address, change }) =>
      entryOf('resource', deposed ? `${address} (deposed ${deposed})` : address, change, unmask, previous_address),
    );
  const outputs = Object.entries(plan.output_changes ?? {}).map(([name, change]) =>
    entryOf('output', `output.${name}`, change, unmask),
  );
  return {
    entries: new Map([...resources, ...outputs].map((entry) => [entry.address, entry])),
    addresses: [...changes, ...priorResourcesOf(plan)].map(({ address }) => address),
    failedChecks: (plan.checks ?? [])
      .filter(({ status }) => status === 'fail' || status === 'error')
      .map(({ address }) => address.to_display),
    engineVersion: plan.terraform_version,
    remoteStates: [...priorResourcesOf(plan), ...changes.map(({ address }) => ({ address, values: {} }))]
      .filter(({ address }) => /(^|\.)data\.terraform_remote_state\./.test(address))
      .map(({ address, values }) => ({ ...(isCollection(values) && values), address })),
  };
}
