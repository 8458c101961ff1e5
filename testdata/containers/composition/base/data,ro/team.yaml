name: checkout
