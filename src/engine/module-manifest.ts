// The modules that `init` found or installed in a session's directory.
import fs from 'node:fs';
import { join } from 'node:path';
import { lazySchema } from '../core/lazy.js';

interface ManifestEntry {
  readonly Key: string;
  readonly Dir: string;
  readonly Version?: string | undefined;
}

const manifestSchema = lazySchema((z) =>
  z.object({
    Modules: z.array(z.object({ Key: z.string(), Dir: z.string(), Version: z.string().optional() })).default([]),
  }),
);

export function moduleManifestIn(directory: string): readonly ManifestEntry[] {
  const path = join(directory, '.terraform', 'modules', 'modules.json');
  if (!fs.existsSync(path)) return [];
  return manifestSchema().parse(JSON.parse(new TextDecoder().decode(fs.readFileSync(path)))).Modules;
}
