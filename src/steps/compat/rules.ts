import type { Rule } from '../../core/finding.js';
import { BACKEND_ARGUMENT_RULES } from './backends/arguments.js';
import { backendVariables } from './backends/index.js';
import { TYPE_RULES } from './backends/types.js';
import { FILE_RULES } from './files.js';
import { EPHEMERAL_RULES } from './language/ephemeral.js';
import { FUNCTION_RULES } from './language/functions.js';
import { INTERFACE_RULES } from './language/interface.js';
import { MOVE_RULES } from './language/moves.js';
import { oldSyntax } from './language/old-syntax.js';
import { PROVISIONER_RULES } from './language/provisioners.js';
import { REMOVED_RULES } from './language/removed.js';
import { RESOURCE_RULES } from './language/resources.js';
import { SETTINGS_RULES } from './language/settings.js';
import { shortCircuit } from './language/short-circuit.js';
import { requiredVersion, requiredVersionUnenforced } from './required-version.js';
import { CLI_ARGUMENT_RULES } from './scripts/arguments.js';
import { SCRIPT_RULES } from './scripts/index.js';
import { STATE_RULES } from './states.js';
import { TEST_RULES } from './testing/index.js';
import { MOCK_RULES } from './testing/mocks.js';
import { testPreventDestroy } from './testing/prevent-destroy.js';
import { unknownTarget } from './unknown-target.js';

export const COMPAT_RULES: readonly Rule[] = [
  requiredVersion,
  requiredVersionUnenforced,
  unknownTarget,
  ...REMOVED_RULES,
  ...MOVE_RULES,
  ...EPHEMERAL_RULES,
  ...INTERFACE_RULES,
  ...RESOURCE_RULES,
  ...PROVISIONER_RULES,
  ...SETTINGS_RULES,
  ...FUNCTION_RULES,
  shortCircuit,
  oldSyntax,
  ...TEST_RULES,
  ...MOCK_RULES,
  testPreventDestroy,
  ...TYPE_RULES,
  ...BACKEND_ARGUMENT_RULES,
  backendVariables,
  ...STATE_RULES,
  ...FILE_RULES,
  ...CLI_ARGUMENT_RULES,
  ...SCRIPT_RULES,
];
