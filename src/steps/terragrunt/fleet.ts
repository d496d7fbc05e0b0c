import { OPENTOFU_REGISTRY } from '../../core/addresses.js';
import { remember } from '../../core/collections.js';
import { valueOf } from '../../core/fact.js';
import { leavesEstate } from '../../core/paths.js';
import type { Unit } from '../../estate/terragrunt/unit.js';
import { lockFileOf, type Workspace } from '../../estate/workspace.js';
import type { StepContext } from '../step.js';

/** The estate's units, sorted by what this run does with them. */
export interface Fleet {
  readonly context: StepContext;
  readonly all: readonly Unit[];
  /** Those of the moving ones whose configuration could be followed. */
  readonly moving: readonly Unit[];
  readonly staying: readonly Unit[];
  /** Those of the staying ones that name no engine and have OpenTofu's lock, so that they run OpenTofu already. */
  readonly onTofuByDefault: ReadonlySet<Unit>;
  /** The workspaces that read a file and stay on Terraform. */
  stayersOf(file: string): readonly string[];
  isOutside(file: string): boolean;
}

export function fleetOf(context: StepContext): Fleet {
  const { estate } = context;
  const unitsOf = (workspaces: StepContext['moving']): Unit[] =>
    workspaces.flatMap(({ kind, path }) => (kind === 'terragrunt' ? (estate.unitAt(path) ?? []) : []));
  const all = unitsOf(estate.workspaces);
  const stayers = new Map<string, readonly string[]>();
  const hasTofuLock = (workspace: Workspace): boolean => {
    const text = valueOf(context.original.tree.read(lockFileOf(workspace)))?.text ?? '';
    return text.includes(`"${OPENTOFU_REGISTRY}/`) && !text.includes('"terraform init"');
  };
  const staying = estate.workspaces.filter(({ kind, path }) => kind === 'terragrunt' && context.stays(path));
  return {
    context,
    all,
    moving: unitsOf(context.moving).filter(isFollowed),
    staying: unitsOf(staying),
    onTofuByDefault: new Set(unitsOf(staying.filter(hasTofuLock)).filter(({ binary }) => !binary)),
    stayersOf: (file) => remember(stayers, file, () => estate.readersOf(file).filter((path) => context.stays(path))),
    isOutside: (file) => leavesEstate(estate.tree.realPath(file)),
  };
}

/** Whether all the files that make up a unit could be read. */
export function isFollowed({ broken, problems }: Unit): boolean {
  return broken.length + problems.length === 0;
}

export function pathsOf(units: readonly Unit[]): string[] {
  return units.map(({ path }) => path);
}
