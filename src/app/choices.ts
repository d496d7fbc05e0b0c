import type { Settings } from '../core/settings.js';

/** Settings as a person wrote them, in flags, the configuration file or the wizard: any may be missing or misspelt. */
export type Choices = {
  readonly [Key in Exclude<keyof Settings, 'targetOrigin' | 'cloudHostname' | 'steps'>]?: Settings[Key] | undefined;
} & { readonly steps?: readonly string[] | undefined };

export function withoutUnset(choices: Choices): Choices {
  return Object.fromEntries(Object.entries<unknown>(choices).filter(([, value]) => value !== undefined));
}
