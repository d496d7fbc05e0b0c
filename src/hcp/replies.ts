// The parts of the API's replies that we read. Older releases of Terraform Enterprise leave many of them out.
import type { z } from 'zod';
import { lazySchema } from '../core/lazy.js';

export const replies = lazySchema((z) => {
  const text = z
    .string()
    .nullish()
    .transform((value) => (value === '' ? undefined : (value ?? undefined)));
  const flag = z.boolean().nullish().transform(Boolean);
  const texts = z
    .array(z.string())
    .nullish()
    .transform((values) => values ?? []);
  const identifier = z.object({ id: z.string(), type: z.string() });
  const one = z.object({ data: identifier.nullish() }).nullish();
  const many = z.object({ data: z.array(identifier).nullish() }).nullish();
  // eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- zod infers it
  const resource = <A extends z.ZodRawShape, R extends z.ZodRawShape>(attributes: A, relationships: R) =>
    z.object({ id: z.string(), attributes: z.object(attributes), relationships: z.object(relationships).optional() });
  return {
    named: resource({ name: z.string() }, {}),
    workspace: resource(
      {
        name: z.string(),
        'execution-mode': text,
        operations: z.boolean().nullish(),
        'terraform-version': text,
        'working-directory': text,
        'vcs-repo': z.object({ identifier: z.string(), branch: text }).nullish(),
        'trigger-patterns': texts,
        'trigger-prefixes': texts,
        'tag-names': texts,
        'auto-apply': flag,
        'auto-destroy-at': text,
        'auto-destroy-activity-duration': text,
        locked: flag,
        'locked-reason': text,
        'hyok-enabled': flag,
        'global-remote-state': flag,
        'project-remote-state': flag,
      },
      { project: one, 'locked-by': one },
    ),
    variable: resource({ key: z.string(), value: text, category: z.string(), hcl: flag, sensitive: flag }, {}),
    variableSet: resource({ name: z.string(), global: flag, priority: flag }, { workspaces: many, parent: one }),
    policySet: resource(
      { name: z.string(), kind: text, global: flag, 'scoping-type': text },
      { workspaces: many, projects: many, 'workspace-exclusions': many, 'project-exclusions': many },
    ),
    task: resource(
      {
        name: z.string(),
        'global-configuration': z.object({ enabled: flag, 'enforcement-level': text }).nullish(),
      },
      {},
    ),
    workspaceTask: resource({ 'enforcement-level': text }, { task: one }),
    run: resource({ status: z.string() }, {}),
    trigger: resource({ 'workspace-name': z.string(), 'sourceable-name': z.string() }, {}),
    stateVersion: resource(
      {
        serial: z.number(),
        status: text,
        'terraform-version': text,
        'hosted-state-download-url': text,
        'encrypted-state-download-url': text,
      },
      {},
    ),
    output: resource({ name: z.string(), sensitive: flag }, {}),
    module: resource(
      {
        namespace: z.string(),
        name: z.string(),
        provider: z.string(),
        'version-statuses': z.array(z.object({ version: z.string(), status: text })).nullish(),
        'vcs-repo': z
          .object({
            identifier: z.string(),
            'repository-http-url': text,
            branch: text,
            'tag-prefix': text,
            'source-directory': text,
          })
          .nullish(),
      },
      {},
    ),
    state: z.object({ lineage: z.string(), serial: z.number() }),
  };
});

export type ReplyOf<K extends keyof ReturnType<typeof replies>> = z.infer<ReturnType<typeof replies>[K]>;
