import { randomUUID } from 'node:crypto';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { ZodType } from 'zod';
import { homeOf, setting } from '../core/environment.js';
import { sha256 } from '../core/hash.js';
import { parseJsonAs } from '../core/json.js';
import { makeDirectory } from '../core/make-directory.js';
import { rename } from '../core/rename.js';

export function cacheDirectoryOf(env: NodeJS.ProcessEnv): string {
  const variables = process.platform === 'win32' ? ['XDG_CACHE_HOME', 'LOCALAPPDATA'] : ['XDG_CACHE_HOME'];
  return join(setting(env, ...variables) ?? join(homeOf(env), '.cache'), 'tofu-migrate');
}

/** Writes beside the file and renames, so that a reader never sees half of it. */
export function writeAtomically(path: string, content: string): void {
  const temporary = `${path}.${randomUUID()}.part`;
  makeDirectory(dirname(path));
  try {
    writeFileSync(temporary, content);
    rename(temporary, path);
  } finally {
    rmSync(temporary, { force: true });
  }
}

/** Small JSON records that outlive a run. Runs may share it, and a damaged record reads as none. */
export class Cache {
  constructor(readonly directory: string) {}

  /** `kind` is a folder, and should end in a format version. The key is stored hashed, so it may hold a secret. */
  read<T>(kind: string, key: string, schema: ZodType<T>): T | undefined {
    try {
      const [sum, text = ''] = readFileSync(this.pathOf(kind, key), 'utf8').split('\n');
      return sum === sha256(key + text) ? parseJsonAs(schema, text) : undefined;
    } catch {
      return undefined;
    }
  }

  write(kind: string, key: string, value: unknown): void {
    const text = JSON.stringify(value);
    try {
      writeAtomically(this.pathOf(kind, key), `${sha256(key + text)}\n${text}\n`);
    } catch {
      // A read-only or full cache costs the next run time, and this one nothing.
    }
  }

  private pathOf(kind: string, key: string): string {
    return join(this.directory, kind, sha256(key));
  }
}
