// Large libraries load on first use, because most runs need few of them. A file that every scan loads imports only
// their types.
import { createRequire } from 'node:module';
import type * as Zod from 'zod';

const require = createRequire(import.meta.url);

/** Gives a function that loads the package when it is first called: `lazyLibrary<typeof Zod>('zod')`. */
// eslint-disable-next-line @typescript-eslint/no-unnecessary-type-parameters -- the caller names the library's type
export function lazyLibrary<T>(name: string): () => T {
  let library: T | undefined;
  return () => (library ??= require(name) as T);
}

const zod = lazyLibrary<typeof Zod>('zod');

/** Gives a function that builds the schema when it is first called: `lazySchema((z) => z.object({ ... }))`. */
export function lazySchema<T>(build: (z: typeof Zod.z) => T): () => T {
  let schema: T | undefined;
  return () => (schema ??= build(zod().z));
}
