import assert from 'node:assert/strict';
import { shownBackendConfig } from '#src/core/deployment.js';

describe('backend settings in reports', () => {
  it('hides credentials, and shows what names the state', () => {
    const shown = ['prod.tfbackend', 'key=app/state', 'secret_suffix=prod', 'address=https://example.com/state'];
    const hidden = ['secret_key=x', 'address=https://me:x@example.com/', 'address=https://example.com/?sig=x'];
    assert.deepEqual(shownBackendConfig({ backendConfig: [...shown, ...hidden] }), [
      ...shown,
      'secret_key=(hidden)',
      'address=(hidden)',
      'address=(hidden)',
    ]);
  });
});
