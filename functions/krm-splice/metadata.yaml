# Whoever publishes the function adds the registry, the addresses of these folders, and a contact.
image: krm-splice
description: Copies values into resources from other resources and from local files.
tags: [mutator]
sourceURL: ../..
examplePackageURLs: [examples/kpt, examples/kustomize]
emails: []
license: Apache-2.0
