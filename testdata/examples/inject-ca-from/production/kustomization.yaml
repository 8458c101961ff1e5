resources: [../base]
namespace: operators
namePrefix: shop-
transformers: [../../../../functions/transformer]
