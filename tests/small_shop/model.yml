tables:
  sales: sales.csv
  products: products.csv
  stores: stores.csv
  customers: customers.csv
  stock: stock.csv

dimensions:
  product:
    table: products
    key: product_id
    levels: {family: family, item: name}
  region:
    table: stores
    key: store_id
    levels: {state: state, city: city}
  customer:
    table: customers
    key: customer_id
    levels:
      id: {sql: customer_id, caption: name}
    attributes: {card: card}
  time: {calendar: true}
  order:
    levels: {id: order_id}

cubes:
  sales:
    table: sales
    dimensions:
      product: product_id
      region: store_id
      customer: customer_id
      time: sold_at
      order:
    measures:
      units: sum(quantity)
      revenue: {sql: sum(quantity * price), format: "$,.2f"}
      refunds: -sum(quantity * price) FILTER (WHERE quantity < 0)
      gross: revenue + refunds
      price: revenue / units
      customers: count(distinct customer_id)
  stock:
    table: stock
    dimensions: {product: product_id}
    measures:
      on_hand: sum(on_hand)
