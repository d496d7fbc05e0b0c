// What some files and directories hold, as the engines' copies show them.
import fs from 'node:fs';
import { basename, dirname, join, relative, resolve, sep } from 'node:path';
import { compareText, memoize, remember } from '../../core/collections.js';
import { codeOf } from '../../core/errors.js';
import { sha256 } from '../../core/hash.js';
import { MAX_PLAN_INPUTS } from '../../core/limits.js';
import type { Replacements } from '../../engine/private-copy.js';
import { Unpinned } from './plan-inputs.js';

/** A larger file is told by its size and the time of its last change. */
const MAX_HASHED_BYTES = 1 << 20;

/** Within a directory, these count only where the configuration names them. A state is compared by itself. */
const NO_INPUT = /^\.(git|terraform|terragrunt-cache|tofu-migrate)$|\.log$|\.tfstate(\.|$)|^\.DS_Store$|^\..*\.sw.$/;
/** The engines load these whatever else the name holds, as in `remote.tfstate.tf`. */
const LOADED = /\.(tf|tofu|tfvars)(\.json)?$/;

function isInput(name: string): boolean {
  return LOADED.test(name) || !NO_INPUT.test(name);
}

function statOf(path: string): fs.Stats | undefined {
  try {
    return fs.statSync(path, { throwIfNoEntry: false });
  } catch (error) {
    if (/^(ENOTDIR|ENAMETOOLONG|EINVAL|ERR_INVALID_ARG_VALUE)$/.test(codeOf(error) ?? '')) return undefined;
    throw error;
  }
}

export function kindOf(path: string): 'file' | 'directory' | undefined {
  try {
    const stats = statOf(path);
    return stats?.isFile() ? 'file' : stats?.isDirectory() ? 'directory' : undefined;
  } catch {
    // What we may not see, no provider has read.
    return undefined;
  }
}

export interface DigestedFiles {
  /** By real path: a file's digest, or where a link leads. */
  readonly entries: ReadonlyMap<string, string>;
  /** The files that are small enough to be read. */
  readonly files: readonly string[];
  /** Every real path that was looked at, also those where nothing is. */
  readonly visited: ReadonlySet<string>;
}

export class FileDigests {
  private readonly known = new Map<string, string>();
  private readonly replacedBy = memoize((files: Replacements) =>
    [...files].map(([file, content]) => ({ path: join(this.root, file), content })),
  );

  /** The engines' copies were made after `since`, so a later change leaves open what they saw. */
  constructor(
    private readonly root: string,
    private readonly since: number,
  ) {}

  list(paths: Iterable<string>): DigestedFiles {
    const listing = { entries: new Map<string, string>(), files: [] as string[], visited: new Set<string>() };
    const { entries, files, visited } = listing;
    const pending = [...paths];
    for (const path of pending) {
      if (pending.length > MAX_PLAN_INPUTS) throw new Unpinned(`it may read more than ${MAX_PLAN_INPUTS} files`);
      const stats = statOf(path);
      let existing = path;
      while (!stats && !statOf(existing)) existing = dirname(existing);
      const real = join(fs.realpathSync(existing), relative(existing, path));
      // Above the estate, other programs come and go.
      const changedAt = stats?.ctimeMs ?? (existing.startsWith(this.root) ? fs.statSync(existing).ctimeMs : 0);
      if (changedAt > this.since)
        throw new Unpinned(`${relative(this.root, existing).replaceAll(sep, '/') || '.'} changed while verify ran`);
      if (real !== path) entries.set(`${path}\0`, real);
      if (visited.has(real)) continue;
      visited.add(real);
      if (stats?.isDirectory()) {
        for (const name of fs.readdirSync(real)) if (isInput(name)) pending.push(join(real, name));
      } else if (stats?.isFile() && stats.size <= MAX_HASHED_BYTES && !real.includes(`${sep}node_modules${sep}`)) {
        files.push(real);
        entries.set(
          real,
          remember(this.known, real, () => sha256(fs.readFileSync(real))),
        );
      } else if (stats) entries.set(real, `${stats.size} ${stats.ctimeMs}`);
    }
    return listing;
  }

  /** The listing with one engine's files laid over it. So a rehearsed file and the same one written are alike. */
  seenWith({ entries, visited }: DigestedFiles, files: Replacements): [string, string][] {
    const seen = new Map(entries);
    const isListed = (path: string): boolean =>
      visited.has(path) || (path.length > this.root.length && isInput(basename(path)) && isListed(dirname(path)));
    for (const { path, content } of this.replacedBy(files).filter((each) => isListed(each.path))) {
      for (const key of [path, `${path}\0`]) seen.delete(key);
      if (!content) continue;
      const target = content.link ? resolve(dirname(path), content.bytes.toString()) : undefined;
      if (target !== undefined && !isListed(target)) throw new Unpinned(`${basename(path)} was a link elsewhere`);
      seen.set(path, target ?? sha256(content.bytes));
    }
    return [...seen].sort(([a], [b]) => compareText(a, b));
  }
}
