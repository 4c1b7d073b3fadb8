#pragma once

// Each is in the file of its name, which includes only what a user of that part would.
namespace released {

void UseSpecs();
void UseGenerators();
void UseFiles();
void UseDatasets();
void UseTestHelpers();

}  // namespace released
